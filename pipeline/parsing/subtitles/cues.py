"""Splitting an SRT or WebVTT file into cues."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import UserError
from pipeline.parsing.delimited import read_text
from pipeline.parsing.subtitles.markup import INVISIBLE_CHARACTER, CueRow, parse_rows
from pipeline.parsing.timestamps import ClockTime, convert_cue_times, parse_cue_timing

# Two timestamps with seconds that are joined by any symbols, or one next to `-->`. Excludes a time of day.
TIMING_CANDIDATE = re.compile(
    r"^-?\d+:\d+[:.,]\d[\d:.,]*\s*[^\w\s:.,]\W*\d+:\d|:\d+[:.,]\d+\s*-->|-->\s*\d+:\d+[:.,]\d"
)
NON_CUE_BLOCK = re.compile(r"\n\n+(?:NOTE|STYLE|REGION|WEBVTT)\b")


class Cue(NamedTuple):
    """One subtitle with its times in seconds."""

    start: float
    end: float
    identifier: str
    payload: str  # with its markup
    rows: list[CueRow]
    line_number: int  # of the timing line


def read_cues(path: Path) -> tuple[list[Cue], list[str]]:
    """Return the cues in file order, and a note on those that end before they start."""
    content = INVISIBLE_CHARACTER.sub("", unicodedata.normalize("NFC", read_text(path, "UTF-8")))
    lines = [line.strip() for line in re.split(r"\r*\n|\r", content)]
    timing_indices = [index for index in range(len(lines)) if is_timing_line(lines, index)]
    times = convert_cue_times(
        [time for index in timing_indices for time in require_timing(path, lines[index], index + 1)]
    )
    identifiers = [get_identifier(lines, index) for index in timing_indices]
    cue_start_indices = [
        index - bool(identifier) for index, identifier in zip(timing_indices, identifiers, strict=True)
    ]
    cues, backward_cues = [], []
    for index, stop_index, identifier, start, end in zip(
        timing_indices,
        [*cue_start_indices[1:], len(lines)],
        identifiers,
        times[::2],
        times[1::2],
        strict=False,
    ):
        payload = NON_CUE_BLOCK.split("\n".join(["", *lines[index + 1 : stop_index]]))[0].strip()
        cues.append(Cue(start, max(start, end), identifier, payload, parse_rows(payload), index + 1))
        if end < start:
            backward_cues.append(cues[-1])
    if not backward_cues:
        return cues, []
    return cues, [
        f"{len(backward_cues):,} of {len(cues):,} cues end before they start, and are given zero duration "
        f"(first: {path.name}, line {backward_cues[0].line_number})."
    ]


def is_timing_line(lines: list[str], index: int) -> bool:
    """Return whether `lines[index]` is a timing line, even a malformed one, which must not merge two cues.

    Speech such as "10:30 -> 11:00" is not one.
    """
    line = lines[index]
    if TIMING_CANDIDATE.search(line):
        return not line.startswith("NOTE ")
    starts_block = index == 0 or not lines[index - 1] or bool(get_identifier(lines, index))
    return starts_block and bool(re.match(r"-?\d+:\d+\s*-->", line))


def get_identifier(lines: list[str], timing_index: int) -> str:
    """Return the cue's number or name: the line above its timing line, unless that is another cue's text."""
    line = lines[timing_index - 1] if timing_index else ""
    starts_block = timing_index < 2 or not lines[timing_index - 2]
    return line if line.isdecimal() or (starts_block and not line.startswith("WEBVTT")) else ""


def require_timing(path: Path, line: str, line_number: int) -> list[ClockTime]:
    """Return the start and end in the timing `line`, or raise `UserError` with its location in `path`."""
    if times := parse_cue_timing(line):
        return times
    raise UserError(f"{path}, line {line_number}: the times must look like 00:00:01,000 --> 00:00:03,500.")
