"""The reader for the IEMOCAP and MELD feature pickles published with DialogueRNN, MMGCN and COGMEN."""

import pickle
from collections import OrderedDict
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.corpora.constants import IEMOCAP_CLASSES, IEMOCAP_DEV_DIALOGUES, MELD_CLASSES
from pipeline.corpora.corpus import Corpus, CorpusSettings, Turn
from pipeline.corpora.file_index import FileIndex
from pipeline.errors import UserError, summarize_error
from pipeline.parsing.delimited import repair_mojibake

OFFICIAL_COUNTS = {IEMOCAP_CLASSES: {"test": 1623, "all": 7433}, MELD_CLASSES: {"test": 2610, "all": 13708}}
MELD_DEV_DIALOGUES = range(1039, 1153)  # The files append the official dev set to the training dialogues.
MELD_TRAIN_SIZE, MELD_DEV_SIZE = 9989, 1109  # utterances


@dataclass(frozen=True, kw_only=True)
class Settings(CorpusSettings):
    """The pickle to read."""

    file: str | None = None  # the pickle, relative to the root; needed only where there are several


def create_safe_dtype(code: str, *flags: bool) -> np.dtype:
    """Replace `np.dtype` during unpickling, allowing only numbers, strings and objects."""
    dtype = np.dtype(code, copy=True)
    if dtype.kind not in "biufSUO":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}")
    return dtype


def create_array_from_buffer(
    buffer: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any
) -> np.ndarray:
    """Replace NumPy's `_frombuffer`, which pickle protocol 5 uses."""
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


ALLOWED_GLOBALS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, encoding: text.encode("latin1"),
    ("numpy", "dtype"): create_safe_dtype,
    # The class is not exposed: called with a buffer, it could interpret any bytes as object pointers.
    ("numpy", "ndarray"): None,
}
for module in ("builtins", "__builtin__"):
    ALLOWED_GLOBALS |= {
        (module, container_class.__name__): container_class
        for container_class in (set, frozenset, list, tuple, dict)
    }
for module in ("numpy.core", "numpy._core"):
    ALLOWED_GLOBALS[f"{module}.multiarray", "_reconstruct"] = lambda *_: np.empty(0)
    ALLOWED_GLOBALS[f"{module}.multiarray", "scalar"] = np.float32().__reduce__()[0]
    ALLOWED_GLOBALS[f"{module}.numeric", "_frombuffer"] = create_array_from_buffer


class RestrictedUnpickler(pickle.Unpickler):
    """An unpickler for containers and NumPy arrays, which rejects any other global without importing it."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(
                f"it references {module}.{name}, and only containers and arrays are allowed"
            )
        return ALLOWED_GLOBALS[module, name]


def load_restricted_pickle(path: Path) -> Any:
    """Return the content of the pickle `path`. Raises `UserError` if it is damaged or not allowed."""
    try:
        with path.open("rb") as file:
            return RestrictedUnpickler(file, encoding="latin1").load()  # as NumPy's Python 2 pickles need
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise UserError(
            f"{path} was rejected, and no code in it was run: {summarize_error(error)}."
        ) from None


def read(settings: Settings) -> Corpus:
    """Read the pickle under `settings.root`. Its feature vectors become each turn's `provided`."""
    path = FileIndex(settings.root).select_file(settings.file, r"[^/]*\.(?:pkl|pickle)", "pickle")
    content = load_restricted_pickle(path)
    items = list(content) if isinstance(content, list | tuple) else []
    dialogue_maps = list(takewhile(lambda item: isinstance(item, dict), items))
    if len(dialogue_maps) not in (6, 7) or len(items) < len(dialogue_maps) + 2:
        raise UserError(
            f"{path} lacks the layout of IEMOCAP_features.pkl or MELD_features_raw1.pkl: "
            "six or seven dicts by dialogue, then the train ids and the test ids."
        )
    try:
        return build_corpus(
            path, dialogue_maps, *map(set, items[len(dialogue_maps) : len(dialogue_maps) + 2])
        )
    except (KeyError, IndexError, ValueError, TypeError, StopIteration) as error:
        raise UserError(f"{path} is damaged: its dicts are inconsistent ({error!r}).") from None


def find_meld_dev_dialogues(ids: dict[Any, Any], train: set[Any], notes: list[str]) -> set[Any]:
    """Return `MELD_DEV_DIALOGUES` if they and the rest of `train` have the official sizes, else an empty set.

    `ids` holds the utterance ids by dialogue. The outcome is appended to `notes`.
    """
    dev = train.intersection(MELD_DEV_DIALOGUES)
    train_size, dev_size = (
        sum(len(ids[dialogue]) for dialogue in dialogues) for dialogues in (train - dev, dev)
    )
    subject = f"Dialogues {MELD_DEV_DIALOGUES[0]} to {MELD_DEV_DIALOGUES[-1]}"
    if (train_size, dev_size) == (MELD_TRAIN_SIZE, MELD_DEV_SIZE):
        notes.append(f"{subject} are the official dev set")
        return dev
    notes.append(
        f"{subject} are not used as dev: they have {dev_size:,} utterances and the other training dialogues "
        f"{train_size:,}, where the official splits have {MELD_DEV_SIZE:,} and {MELD_TRAIN_SIZE:,}"
    )
    return set()


def build_corpus(path: Path, dialogue_maps: list[dict[Any, Any]], train: set[Any], test: set[Any]) -> Corpus:
    """Convert the content of the pickle `path` to a corpus.

    `dialogue_maps` hold, by dialogue, the ids, speakers, labels, the features of two or three modalities, and
    the texts. `train` and `test` are sets of dialogue keys.
    """
    ids, speakers, labels, *feature_maps, sentences = dialogue_maps
    if shared_dialogues := train & test:
        raise UserError(f"Dialogue {min(shared_dialogues)!r} lies in two splits in {path}: train and test.")
    # MELD's speakers are one-hot, and its utterance ids are numbers that restart in each dialogue.
    is_meld = np.ndim(next(iter(speakers.values()))[0]) == 1
    classes = MELD_CLASSES if is_meld else IEMOCAP_CLASSES
    corpus = Corpus([], official=OFFICIAL_COUNTS[classes], has_official_splits=True)
    dev = find_meld_dev_dialogues(ids, train, corpus.notes) if is_meld else set(IEMOCAP_DEV_DIALOGUES)
    for dialogue in sorted({*ids, *train, *test}):
        if dialogue not in train and dialogue not in test:
            corpus.skipped["utterance in neither split"] += len(ids[dialogue])
            continue
        columns = (mapping[dialogue] for mapping in (ids, speakers, labels, sentences, *feature_maps))
        for utterance_id, speaker, label, sentence, *features in zip(*columns, strict=True):
            corpus.turns.append(
                Turn(
                    id=f"dia{dialogue}_utt{utterance_id}" if is_meld else str(utterance_id),
                    dialogue=f"dia{dialogue}" if is_meld else str(dialogue),
                    speaker=str(np.argmax(speaker) if is_meld else speaker),
                    text=repair_mojibake(str(sentence)),
                    source=f"{path}, dialogue {dialogue}",
                    split="test" if dialogue in test else "dev" if dialogue in dev else "train",
                    annotations={"label": dict(enumerate(classes))[label]},
                    provided={
                        modality: np.asarray(vector, np.float32)
                        for modality, vector in zip(("text", "audio", "video"), features, strict=False)
                    },
                )
            )
    for modality, first_vector in corpus.turns[0].provided.items():
        if invalid_turn := next(
            (turn for turn in corpus.turns if turn.provided[modality].shape != (first_vector.size,)), None
        ):
            raise UserError(
                f"{invalid_turn.source}: the {modality} features of {invalid_turn.id} have the shape "
                f"{invalid_turn.provided[modality].shape}, expected ({first_vector.size},)."
            )
        corpus.notes.append(f"Provided {modality} features: {first_vector.size:,} values")
    return corpus
