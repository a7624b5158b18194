"""Detection of duplicate dialogues (copies), which must be in the same split."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
import xxhash

from pipeline.errors import UserError

MIN_COPY_WORDS = 15  # In MELD, the longest dialogues that match by chance have 2 words.
MAX_CONCURRENT_SPANS = 32  # bounds the comparisons where many rows name one placeholder file
EMPTY_FILE_FINGERPRINT = xxhash.xxh3_128().hexdigest()
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces. Two characters count as a word.
UNSPACED_CHARACTER = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


class CopyPair(NamedTuple):
    """The ids of two dialogues that are copies of one another."""

    first: str
    second: str
    evidence: str  # the predicate of the message "Dialogues X and Y ..."


class MediaSpan(NamedTuple):
    """An utterance's time interval in its media files, in seconds."""

    files: tuple[str, str]  # the fingerprints of the audio and the video file
    start: float
    end: float  # infinite for the end of the file


def find_copies(utterances: pd.DataFrame) -> list[CopyPair]:
    """Return pairs of dialogues whose connected components are the sets of copies."""
    spans = collect_spans(utterances)
    return [*pair_by_media(spans), *pair_by_words(utterances, set(spans)), *pair_by_name(utterances)]


def check_copies_share_split(pairs: list[CopyPair], annotations: pd.DataFrame) -> None:
    """Raise `UserError` if the `split` column of `annotations` separates any of `pairs`."""
    first_rows = annotations.drop_duplicates("dialogue").set_index("dialogue")
    splits, sources = first_rows["split"].replace("", "train").to_dict(), first_rows["source"]
    if separated_pairs := [pair for pair in pairs if splits[pair.first] != splits[pair.second]]:
        first, second = (
            f"{dialogue!r} ({splits[dialogue]}; {sources[dialogue]})" for dialogue in separated_pairs[0][:2]
        )
        raise UserError(
            f"Dialogues {first} and {second} {separated_pairs[0].evidence}, and are in different splits. "
            "Move each set of copies into one split, or keep one copy. "
            f"Separated pairs: {len(separated_pairs):,}."
        )


def collect_spans(utterances: pd.DataFrame) -> dict[str, frozenset[MediaSpan]]:
    """Return the spans of each dialogue that has media. A missing or empty file is identified by its path."""
    audio, video = (
        (fingerprints := utterances[f"{stream}_fingerprint"]).mask(
            fingerprints.isin(["", EMPTY_FILE_FINGERPRINT]), utterances[stream]
        )
        for stream in ("audio", "video")
    )
    starts = utterances["audio_start"].where(audio != "", utterances["video_start"])
    ends = utterances["audio_end"].where(audio != "", utterances["video_end"]).fillna(math.inf)
    spans = defaultdict(set)
    for dialogue, audio_file, video_file, start, end in zip(
        utterances["dialogue"], audio, video, starts, ends, strict=True
    ):
        if audio_file or video_file:
            spans[dialogue].add(MediaSpan((audio_file or video_file, video_file or audio_file), start, end))
    return {dialogue: frozenset(dialogue_spans) for dialogue, dialogue_spans in spans.items()}


def pair_by_media(spans: dict[str, frozenset[MediaSpan]]) -> Iterator[CopyPair]:
    """Pair dialogues where most spans of one match spans of the other, so that a copy may lack some rows."""
    evidence = "have the same media spans"
    originals: dict[frozenset[MediaSpan], str] = {}
    for dialogue, span_set in spans.items():
        if (original := originals.setdefault(span_set, dialogue)) != dialogue:
            yield CopyPair(original, dialogue, evidence)
    matches: defaultdict[tuple[str, str], set[MediaSpan]] = defaultdict(set)
    concurrent: list[tuple[MediaSpan, str]] = []
    for span, dialogue in sorted((span, name) for span_set, name in originals.items() for span in span_set):
        concurrent = [
            (earlier, name)
            for earlier, name in concurrent
            if earlier.files == span.files and earlier.end > span.start
        ]
        for other_span, other_dialogue in concurrent:
            if other_dialogue != dialogue and is_same_span(other_span, span):
                matches[dialogue, other_dialogue].add(span)
                matches[other_dialogue, dialogue].add(other_span)
        concurrent = [*concurrent[-MAX_CONCURRENT_SPANS:], (span, dialogue)]
    pairs = {
        (min(pair), max(pair))
        for pair, matched_spans in matches.items()
        if 2 * len(matched_spans) > len(spans[pair[0]])
    }
    yield from (CopyPair(*pair, evidence) for pair in sorted(pairs))


def is_same_span(earlier: MediaSpan, later: MediaSpan) -> bool:
    """Return whether two spans of one file overlap by more than half of the longer one."""
    if math.inf in (earlier.end, later.end):
        return earlier == later
    overlap_seconds = min(earlier.end, later.end) - later.start
    return 2 * overlap_seconds > max(earlier.end - earlier.start, later.end - later.start)


def pair_by_words(utterances: pd.DataFrame, dialogues_with_media: set[str]) -> Iterator[CopyPair]:
    """Pair long dialogues with equal words, unless both have media: those are two recordings of a script."""
    texts = defaultdict(list)
    for dialogue, text in zip(utterances["dialogue"], utterances["text"], strict=True):
        texts[dialogue].append(text)
    joined_texts = {dialogue: " ".join(parts).casefold() for dialogue, parts in texts.items()}
    punctuation = {
        ord(character): None
        for character in set().union(*joined_texts.values())
        if unicodedata.category(character).startswith("P")
    }
    dialogues_by_words = defaultdict(list)
    for dialogue, text in joined_texts.items():
        words = text.translate(punctuation).split()
        unspaced_count = 0 if text.isascii() else len(UNSPACED_CHARACTER.findall(text))
        if max(len(words), unspaced_count // 2) >= MIN_COPY_WORDS:
            dialogues_by_words["".join(words)].append(dialogue)
    for dialogues in dialogues_by_words.values():
        first, *others = sorted(dialogues, key=lambda dialogue: dialogue in dialogues_with_media)
        if first not in dialogues_with_media:
            yield from (CopyPair(first, other, "have the same words") for other in others)


def pair_by_name(utterances: pd.DataFrame) -> Iterator[CopyPair]:
    """Pair dialogues whose ids differ only in letter case."""
    originals: dict[str, str] = {}
    for dialogue in utterances["dialogue"].unique():
        if (original := originals.setdefault(dialogue.casefold(), dialogue)) != dialogue:
            yield CopyPair(original, dialogue, "have names that differ only in letter case")
