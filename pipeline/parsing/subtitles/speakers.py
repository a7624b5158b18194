"""Splitting cues into turns, with speakers from voice tags, name prefixes or cue identifiers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from pipeline.parsing.subtitles.cues import Cue
from pipeline.parsing.subtitles.markup import MUSIC_SYMBOLS, has_speech
from pipeline.parsing.subtitles.prefixes import (
    AMBIGUOUS_STYLES,
    COMMON_SOUND,
    UNKNOWN_SPEAKER,
    Convention,
    Prefix,
    detect_convention,
    is_capitalized_name,
    is_short_phrase,
    split_prefix,
    starts_with_capital,
    strip_qualifier,
)

CHANGE_MARKER = re.compile(r"(?:[-‐–—](?![-\d])|>{2,}:?|>(?= ))\s*")
INLINE_CHEVRONS = re.compile(r" (?=>>+ ?\S)")
SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?…。！？।])\s")
SENTENCE_END = re.compile(r"[.!?…。！？।♪)\]\"”-]$")
QUOTED_IDENTIFIER = re.compile(r'\d+ "(.+)"(?: \(\d+\))?')  # Webex
MAX_IDENTIFIER_NAMES = 8  # in a short file; a long one may have a name for every third cue


class Segment(NamedTuple):
    """A row, or a part of one, without its marker for a change of speaker."""

    voice: str
    marker: str
    text: str
    may_start_turn: bool  # False in the middle of a sentence


def assign_speakers(cues: list[Cue]) -> Iterator[list[tuple[str, str]]]:
    """Yield each cue's (speaker, text) pairs. A cue that marks no speaker keeps the previous speaker."""
    segments_by_cue = [list(split_segments(cue)) for cue in cues]
    convention = detect_convention(
        [
            [segment.text if segment.may_start_turn and not segment.voice else "" for segment in cue_segments]
            for cue_segments in segments_by_cue
        ]
    )
    cue_names = [""] * len(cues) if convention and convention.is_transcript else get_identifier_names(cues)
    turns_by_cue = [
        split_turns(cue_segments, convention, name)
        for cue_segments, name in zip(segments_by_cue, cue_names, strict=True)
    ]
    group_names = find_group_names(chain(*turns_by_cue))
    speaker = UNKNOWN_SPEAKER
    for cue_turns in turns_by_cue:
        turns = []
        for name, text in cue_turns:
            if name in group_names and (prefix := split_member_prefix(text)):
                name, text = f"{name}: {prefix.label}", prefix.remainder
            speaker = name or speaker
            is_lyrics = not name and text.startswith(tuple(MUSIC_SYMBOLS))
            turns.append((UNKNOWN_SPEAKER if is_lyrics else speaker, text))
        yield turns


def split_member_prefix(text: str) -> Prefix | None:
    """Return the prefix of `text` if it is a capitalized name with a colon, otherwise None."""
    prefix = split_prefix(text, "colon")
    return prefix if prefix and is_capitalized_name(prefix.label) else None


def find_group_names(turns: Iterable[tuple[str, str]]) -> set[str]:
    """Return the names that denote a group, as in "Sales: Ann:", given all (name, text) pairs of a file.

    A second name follows such a name more than once, and in most of its turns.
    """
    has_member = defaultdict(list)
    for name, text in turns:
        if name not in ("", UNKNOWN_SPEAKER):
            has_member[name].append(bool(split_member_prefix(text)))
    return {name for name, flags in has_member.items() if sum(flags) > max(1, len(flags) / 2)}


def split_segments(cue: Cue) -> Iterator[Segment]:
    """Yield the rows of `cue`, split further at inline markers for a change of speaker."""
    follows_sentence = True
    for voice, row in cue.rows:
        parts = [row] if voice else INLINE_CHEVRONS.split(row)
        if CHANGE_MARKER.match(row):  # as in "- Yes. - No."
            parts = [
                subpart for part in parts for subpart in re.split(r"(?<=[.!?…]) (?=[-–—] ?[^\W\d])", part)
            ]
        for part in parts:
            marker = match[0] if (match := CHANGE_MARKER.match(part)) else ""
            text = part[len(marker) :]
            yield Segment(
                voice, marker.strip(), text, bool(follows_sentence or marker or has_turn_prefix(text))
            )
            follows_sentence = bool(SENTENCE_END.search(part))


def has_turn_prefix(text: str) -> bool:
    """Return whether the prefix of `text` starts a turn although the row above ends no sentence.

    "Bo: Yes" and "BO: yes" do, and "Monday: at nine" does not.
    """
    prefix = split_prefix(text, "colon")
    return prefix is not None and not (prefix.label.istitle() and prefix.remainder[:1].islower())


def get_identifier_names(cues: list[Cue]) -> list[str]:
    """Return each cue's identifier as a speaker name if identifiers recur, and else empty names."""
    if any(matches := [QUOTED_IDENTIFIER.fullmatch(cue.identifier) for cue in cues]):
        return [match[1] if match else "" for match in matches]
    labels = [re.sub(r"^\d+\W+(?=[^\W\d])", "", cue.identifier).rstrip(":") for cue in cues]
    names = [label if any(map(str.isalpha, label)) else "" for label in labels]
    named_count, distinct_count = sum(map(bool, names)), len(set(names) - {""})
    recurs = 1 < distinct_count < named_count and distinct_count <= max(MAX_IDENTIFIER_NAMES, named_count / 3)
    return names if recurs else [""] * len(cues)


def split_turns(
    segments: list[Segment], convention: Convention | None, cue_name: str
) -> list[tuple[str, str]]:
    """Return a cue's (name, text) pairs. The name is empty where the previous speaker continues."""
    turns = [(cue_name, "")]
    marker_count = sum(bool(segment.marker) for segment in segments)
    for index, segment in enumerate(segments):
        name, text = "", segment.text
        if segment.voice:
            name = segment.voice if index == 0 or segment.voice != segments[index - 1].voice else ""
        elif convention and (index == 0 or convention.style not in AMBIGUOUS_STYLES):
            name, text = split_name(segment, convention, is_first=index == 0)
        if segment.marker and not name:
            previous_name, previous_text = turns[-1]
            # The first of two dashes only separates the lines. Any other marker announces another speaker.
            is_change = segment.marker.startswith(">") or marker_count == 1
            if previous_text or (is_change and not previous_name):
                name = UNKNOWN_SPEAKER
        if name:
            turns.append((name, ""))
        for sentence_index, sentence in enumerate(SENTENCE_BOUNDARY.split(text)):
            if (
                sentence_index
                and not segment.voice
                and (named_turn := split_inline_name(sentence, convention))
            ):
                turns.append(named_turn)
            else:
                turns[-1] = (turns[-1][0], f"{turns[-1][1]} {sentence}".strip())
    return turns


def split_name(segment: Segment, convention: Convention, *, is_first: bool) -> tuple[str, str]:
    """Return the speaker that the prefix of `segment` names, and the text after that prefix.

    If the prefix is not a known name, the speaker is `UNKNOWN_SPEAKER` where it may be a name, and otherwise
    "". `is_first` is true for the first segment of a cue.
    """
    for style in (convention.style, "colon", "brackets"):
        if named_turn := convention.split_known_name(segment.text, style):
            return named_turn
    prefix = split_prefix(segment.text, convention.style)
    if not prefix or not (is_first or segment.marker) or COMMON_SOUND.search(prefix.label):
        return "", segment.text
    if not prefix.label:
        return (UNKNOWN_SPEAKER, prefix.remainder) if has_speech(prefix.remainder) else ("", segment.text)
    words = strip_qualifier(prefix.label).split()
    if convention.style == "colon":
        may_be_name = (
            convention.is_transcript
            or (len(words) > 1 and words[0].istitle() and words[-1].istitle())
            or (starts_with_capital(prefix.remainder) and resembles_name(prefix.label, convention))
        )
    else:
        may_be_name = has_speech(prefix.remainder) and (
            convention.is_transcript or not prefix.label.islower()
        )
    return UNKNOWN_SPEAKER if may_be_name else "", segment.text


def resembles_name(label: str, convention: Convention) -> bool:
    """Return whether `label` is a number, a device name ("Cy's iPhone"), or lower case like other names."""
    if label.islower() and any(map(str.islower, convention.names.values())):
        return is_short_phrase(label)
    return is_short_phrase(label) and not label.split()[-1].islower()


def split_inline_name(sentence: str, convention: Convention | None) -> tuple[str, str] | None:
    """Return (speaker, text) if a known name starts a later `sentence` of a row: "Ann: Yes. Bo: No."."""
    if convention and convention.style not in AMBIGUOUS_STYLES:
        return convention.split_known_name(sentence, convention.style)
    return None
