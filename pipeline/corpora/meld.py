"""The reader for MELD: a CSV file and a directory of clips for each split."""

import math
import posixpath
from dataclasses import dataclass

from pipeline.corpora.constants import MELD_CLASSES, MELD_SENTIMENTS
from pipeline.corpora.corpus import Clip, Corpus, CorpusSettings, Turn
from pipeline.corpora.file_index import FileIndex
from pipeline.media.isolation import read_duration
from pipeline.parsing.delimited import TABLE_SUFFIX_PATTERN, repair_mojibake
from pipeline.parsing.typed_table import TypedTable

CLIP_DIRECTORIES = {
    "train": "train_splits",
    "dev": "dev_splits_complete",
    "test": "output_repeated_splits_test",
}
REQUIRED_COLUMNS = ("utterance", "speaker", "emotion", "sentiment", "dialogue_id", "utterance_id")
ALTERNATE_CLIP_PREFIX = "final_videos_test"
OFFICIAL_COUNTS = {"train": 9989, "dev": 1109, "test": 2610}
OFFICIAL_COUNTS |= dict(zip(MELD_CLASSES, (6436, 1636, 358, 1002, 2308, 361, 1607), strict=True))


@dataclass(frozen=True, kw_only=True)
class Settings(CorpusSettings):
    """MELD has no settings of its own."""


def read(settings: Settings) -> Corpus:
    """Read the three splits under `settings.root`, ordered by dialogue and utterance number."""
    file_index = FileIndex(settings.root)
    # MELD's repository holds both versions. The dyadic one is read only where the other is absent.
    is_dyadic = not file_index.find_files(f"train_sent_emo{TABLE_SUFFIX_PATTERN}") and file_index.find_files(
        f"train_sent_emo_dya{TABLE_SUFFIX_PATTERN}"
    )
    stem = "sent_emo_dya" if is_dyadic else "sent_emo"
    corpus = Corpus([], official={} if is_dyadic else OFFICIAL_COUNTS, has_official_splits=True)
    for split, clip_directory in CLIP_DIRECTORIES.items():
        table = TypedTable(
            file_index.find_single_file(f"{split}_{stem}{TABLE_SUFFIX_PATTERN}", f"{split}_{stem}.csv"),
            REQUIRED_COLUMNS,
        )
        table.check_unquoted_delimiters("utterance")
        clip_paths = file_index.index_files(rf"{clip_directory}/([^/]+)\.mp4") if settings.media else {}
        texts, speakers = table.get_texts("utterance"), table.get_required_texts("speaker")
        emotions = table.parse_choices("emotion", {name: name for name in MELD_CLASSES})
        sentiments = table.parse_choices("sentiment", {name: name for name in MELD_SENTIMENTS})
        dialogue_numbers, utterance_numbers = table.parse_required_numbers("dialogue_id", "utterance_id")
        # The dyadic tables renumber the dialogues, and the clips keep their original names.
        prefix = "old_" if "old_dialogue_id" in table else ""
        clip_dialogues, clip_utterances = table.parse_required_numbers(
            f"{prefix}dialogue_id", f"{prefix}utterance_id"
        )
        starts, ends = table.parse_numbers("starttime", "endtime")
        for row in sorted(range(len(table)), key=lambda row: (dialogue_numbers[row], utterance_numbers[row])):
            dialogue = f"dia{dialogue_numbers[row]:.15g}"
            utterance_name = f"{dialogue}_utt{utterance_numbers[row]:.15g}"
            clip_name = f"dia{clip_dialogues[row]:.15g}_utt{clip_utterances[row]:.15g}"
            candidate_paths = [
                clip_paths[key] for key in (ALTERNATE_CLIP_PREFIX + clip_name, clip_name) if key in clip_paths
            ]
            if len(candidate_paths) > 1:
                expected_seconds = ends[row] - starts[row]
                candidate_paths.sort(
                    key=lambda path: abs(
                        (read_duration(file_index.root / path) or math.inf) - expected_seconds
                    )
                )
                corpus.notes.append(
                    f"{split}/{utterance_name} has two clips: "
                    f"using {posixpath.basename(candidate_paths[0])}, "
                    f"whose duration is nearest the table's {expected_seconds:.2f} s"
                )
            clip = Clip(candidate_paths[0] if candidate_paths else f"{clip_directory}/{clip_name}.mp4")
            corpus.turns.append(
                Turn(
                    id=f"{split}/{utterance_name}",
                    dialogue=f"{split}/{dialogue}",
                    speaker=repair_mojibake(speakers[row]),
                    text=repair_mojibake(texts[row]),
                    source=table.get_location(row),
                    split=split,
                    annotations={"label": emotions[row], "polarity": sentiments[row]},
                    audio=clip,
                    video=clip,
                )
            )
    return corpus
