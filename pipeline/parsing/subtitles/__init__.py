"""Reading speaker turns from SRT or WebVTT subtitles."""

from pathlib import Path
from typing import NamedTuple

from pipeline.errors import UserError
from pipeline.parsing.subtitles.cues import read_cues
from pipeline.parsing.subtitles.markup import has_speech
from pipeline.parsing.subtitles.prefixes import UNKNOWN_SPEAKER
from pipeline.parsing.subtitles.repeats import deduplicate_cues
from pipeline.parsing.subtitles.speakers import assign_speakers

__all__ = ["SUBTITLE_SUFFIXES", "UNKNOWN_SPEAKER", "TimedTurn", "read_subtitles"]

SUBTITLE_SUFFIXES = (".srt", ".vtt")


class TimedTurn(NamedTuple):
    """One speaker's text in a cue. `start` and `end` are seconds, and `source` is the file and line."""

    start: float
    end: float
    speaker: str
    text: str
    source: str


def read_subtitles(path: Path) -> tuple[list[TimedTurn], list[str]]:
    """Return the turns of the subtitle file `path` in time order, and notes on corrected or omitted cues."""
    if path.suffix.lower() not in SUBTITLE_SUFFIXES:
        raise UserError(f"{path} is not a subtitle file: its name must end in .srt or .vtt.")
    cues, notes = read_cues(path)
    cues = deduplicate_cues(sorted((cue for cue in cues if cue.rows), key=lambda cue: cue.start))
    if not cues:
        raise UserError(f"{path} has no subtitles. Each needs a line such as 00:00:01,000 --> 00:00:03,500.")
    turns, non_speech_cues = [], []
    for cue, cue_turns in zip(cues, assign_speakers(cues), strict=True):
        source = f"{path}, line {cue.line_number}"
        speech_turns = [
            TimedTurn(cue.start, cue.end, speaker, text, source)
            for speaker, text in cue_turns
            if has_speech(text)
        ]
        turns += speech_turns
        if not speech_turns:
            non_speech_cues.append(cue)
    if not turns:
        raise UserError(f"{path} has no speech: each cue holds only a sound description or symbols.")
    if non_speech_cues:
        notes.append(
            f"{len(non_speech_cues):,} of {len(cues):,} cues have no speech and are left out "
            f"(first: {path.name}, line {non_speech_cues[0].line_number})."
        )
    return turns, notes
