"""Deduplication of captions that show each row several times: rolling, growing or word-highlighted."""

from itertools import pairwise

from pipeline.parsing.subtitles.cues import Cue

MAX_GAP_SECONDS = 0.05  # between two cues that show the same row
MIN_REPEAT_FRACTION = 0.25  # of all cues; below it, a repeated row is repeated speech


def deduplicate_cues(cues: list[Cue]) -> list[Cue]:
    """Keep each row once, in the cue that first shows it. `cues` are sorted by start and have rows."""
    pairs = list(pairwise(cues))
    repeat_counts = [count_repeated_rows(*pair) for pair in pairs]
    repeating_pairs = [pair for pair, repeat_count in zip(pairs, repeat_counts, strict=True) if repeat_count]
    is_redrawn = any(previous.payload != cue.payload for previous, cue in repeating_pairs)
    if not is_redrawn or len(repeating_pairs) < max(2, MIN_REPEAT_FRACTION * len(cues)):
        return cues
    merged_cues = cues[:1]
    for cue, repeat_count in zip(cues[1:], repeat_counts, strict=True):
        new_rows, last_cue = cue.rows[repeat_count:], merged_cues[-1]
        if repeat_count:
            end = last_cue.end if new_rows else max(last_cue.end, cue.end)
            merged_cues[-1] = last_cue._replace(
                rows=[*last_cue.rows[:-1], cue.rows[repeat_count - 1]], end=end
            )
        if new_rows:
            merged_cues.append(cue._replace(rows=new_rows))
    return merged_cues


def count_repeated_rows(previous: Cue, cue: Cue) -> int:
    """Return how many leading rows of `cue` end `previous`. The last of them may have gained words."""
    is_contiguous = cue.start - previous.end <= MAX_GAP_SECONDS
    for row_count in range(min(len(previous.rows), len(cue.rows)), 0, -1):
        old_row, new_row = previous.rows[-1], cue.rows[row_count - 1]
        if previous.rows[-row_count:-1] != cue.rows[: row_count - 1] or old_row.voice != new_row.voice:
            continue
        if is_contiguous and f"{new_row.text} ".startswith(f"{old_row.text} "):
            return row_count
        if old_row == new_row and row_count < len(
            cue.rows
        ):  # A row stays on screen above the one that follows a pause.
            return row_count
    return 0
