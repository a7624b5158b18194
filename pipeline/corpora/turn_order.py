"""Ordering a table's rows within each dialogue, and detecting one id that several dialogues use."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from pipeline.corpora.columns import MappedTable
from pipeline.corpora.corpus import STREAMS, Clip
from pipeline.errors import UserError
from pipeline.parsing.speaker_names import normalize_speaker

TURN_NUMBER_COLUMNS = ("utterance_id", "turn_id", "turn")
MAX_SELF_OVERLAP = 0.5  # fraction of the shorter of two spans by one speaker
MIN_OVERLAP_FRACTION = 0.4  # of a dialogue's consecutive rows; a dialogue that is listed twice has 0.5


def read_turn_numbers(table: MappedTable) -> list[int] | None:
    """Return the first of `TURN_NUMBER_COLUMNS` that holds only integers, if there is one."""
    for name in TURN_NUMBER_COLUMNS:
        if name in table.get_unused_columns():
            index = table.content.header.index(name)
            cells = [row[index].strip().removesuffix(".0") for row in table.content.rows]
            if all(cell.isdecimal() for cell in cells):
                return list(map(int, cells))
    return None


def order_rows(
    table: MappedTable, dialogues: list[str], speakers: list[str], spans: list[Clip]
) -> dict[str, list[int]]:
    """Return each dialogue's row indices: by start time if they share one timeline, else in file order.

    `dialogues`, `speakers` and `spans` have one item per row. Raises `UserError` if a dialogue's times or
    turn numbers restart.
    """
    rows_by_dialogue = defaultdict(list)
    for row, dialogue in enumerate(dialogues):
        rows_by_dialogue[dialogue].append(row)
    speakers = list(map(normalize_speaker, speakers))
    starts = table.content.get_optional_texts(table.columns["start"])
    media_columns = [table.content.get_optional_texts(table.columns[role]) for role in ("media", *STREAMS)]
    turn_numbers = read_turn_numbers(table)
    for dialogue, rows in rows_by_dialogue.items():
        if all(starts[row] for row in rows) and has_one_timeline(rows, speakers, media_columns):
            if (restart_row := find_time_restart(table, rows, speakers, spans)) is not None:
                raise build_restart_error(table, dialogue, rows, restart_row, "times")
            rows.sort(key=lambda row: spans[row].start)
        elif turn_numbers and (restart_row := find_number_restart(rows, turn_numbers)) is not None:
            has_key_column = any(iterate_key_columns(table, rows, restart_row))
            if has_key_column or not is_numbered_by_speaker(rows, speakers, turn_numbers):
                raise build_restart_error(table, dialogue, rows, restart_row, "turn numbers")
    return rows_by_dialogue


def has_one_timeline(rows: list[int], speakers: list[str], media_columns: list[list[str]]) -> bool:
    """Return whether `rows` name no file, one common recording, or one recording per speaker."""
    tracks_by_column = [
        [(speakers[row], paths[row]) for row in rows if paths[row]] for paths in media_columns
    ]
    file_counts = [len({path for _, path in tracks}) for tracks in tracks_by_column]
    for tracks, file_count in zip(tracks_by_column, file_counts, strict=True):
        is_common_recording = file_count == 1 and len(tracks) == len(rows)
        is_track_per_speaker = len(set(tracks)) == len(dict(tracks)) and file_count < len(tracks)
        if is_common_recording or is_track_per_speaker:
            return True
    return len({files for row in rows if any(files := tuple(paths[row] for paths in media_columns))}) <= 1


def find_number_restart(rows: list[int], turn_numbers: list[int]) -> int | None:
    """Return the first row whose turn number decreases to one that the dialogue already has."""
    seen_numbers = set()
    for previous, row in pairwise(rows):
        seen_numbers.add(turn_numbers[previous])
        if turn_numbers[row] < turn_numbers[previous] and turn_numbers[row] in seen_numbers:
            return row
    return None


def is_numbered_by_speaker(rows: list[int], speakers: list[str], turn_numbers: list[int]) -> bool:
    """Return whether consecutive `rows` are numbered for each speaker, or within each speaker's turn."""
    if rows[-1] - rows[0] >= len(rows):
        return False
    rises_per_speaker = all(
        speakers[first] != speakers[second] or turn_numbers[first] <= turn_numbers[second]
        for first, second in pairwise(sorted(rows, key=speakers.__getitem__))
    )
    restarts_per_turn = all(
        (speakers[first] != speakers[second]) == (turn_numbers[second] == turn_numbers[rows[0]])
        for first, second in pairwise(rows)
    )
    return rises_per_speaker or restarts_per_turn


def find_time_restart(
    table: MappedTable, rows: list[int], speakers: list[str], spans: list[Clip]
) -> int | None:
    """Return the first row of a second conversation within `rows`.

    Times also restart in a table that is sorted by speaker or label, or shuffled. A second conversation
    needs more evidence: a speaker who overlaps their own turn, or a column such as `episode` that changes.
    """
    runs = [[rows[0]]]
    for previous, row in pairwise(rows):
        if spans[row].start < spans[previous].start:
            runs.append([])
        runs[-1].append(row)
    if len(runs) == 1 or len(rows) < 2 * len(runs):
        return None
    run_starts = {row: run[0] for run in runs for row in run}
    restart_rows = [
        max(run_starts[first], run_starts[second])
        for first, second in pairwise(sorted(rows, key=lambda row: (speakers[row], spans[row].start)))
        if run_starts[first] != run_starts[second]
        and speakers[first] == speakers[second]
        and has_overlap(spans[first], spans[second])
    ]
    # Within consecutive rows, a few overlaps are errors in the times, as in MELD.
    is_consecutive = rows[-1] - rows[0] < len(rows)
    if len(restart_rows) >= (max(2, MIN_OVERLAP_FRACTION * len(rows)) if is_consecutive else 1):
        return min(restart_rows)
    is_second_conversation = (
        all(len({speakers[row] for row in run}) > 1 for run in runs)
        and any(iterate_key_columns(table, rows, runs[1][0]))
        and not is_interleaved(rows, run_starts, spans)
    )
    return runs[1][0] if is_second_conversation else None


def is_interleaved(rows: list[int], run_starts: dict[int, int], spans: list[Clip]) -> bool:
    """Return whether the runs fill each other's pauses, as in one conversation that is sorted by a column."""
    pairs = pairwise(sorted(rows, key=lambda row: spans[row].start))
    changes = [
        (spans[first], spans[second]) for first, second in pairs if run_starts[first] != run_starts[second]
    ]
    return len(changes) >= len(set(run_starts.values())) and all(
        first.end is not None and not has_overlap(first, second) for first, second in changes
    )


def has_overlap(first: Clip, second: Clip) -> bool:
    """Return whether two spans, in order of start time, overlap by more than `MAX_SELF_OVERLAP`."""
    if first.end is None or second.end is None:
        return False
    overlap_seconds = min(first.end, second.end) - second.start
    return overlap_seconds > MAX_SELF_OVERLAP * min(first.end - first.start, second.end - second.start)


def iterate_key_columns(table: MappedTable, rows: list[int], restart_row: int) -> Iterator[str]:
    """Yield the unused columns that change at `restart_row`, and never between adjacent rows of `rows`."""
    cells, previous_row = table.content.rows, rows[rows.index(restart_row) - 1]
    adjacent_rows = [
        (first, second) for first, second in pairwise(rows) if second == first + 1 and second != restart_row
    ]
    for name in table.get_unused_columns():
        index = table.content.header.index(name)
        is_constant = all(cells[first][index] == cells[second][index] for first, second in adjacent_rows)
        if is_constant and cells[previous_row][index] != cells[restart_row][index]:
            yield name


def build_restart_error(
    table: MappedTable, dialogue: str, rows: list[int], restart_row: int, quantity: str
) -> UserError:
    """Return the error for a `dialogue` whose `quantity` restarts at `restart_row`, with a suggested key."""
    key_columns = [*iterate_key_columns(table, rows, restart_row)] or ["OTHER_COLUMN"]
    return table.content.build_error(
        restart_row,
        f"dialogue {dialogue!r}, which starts in row {table.content.row_numbers[rows[0]]}, recurs with "
        f"restarting {quantity}. Give each dialogue its own id, or name all columns of its key, as in "
        f"corpus.columns.dialogue: [{', '.join([*key_columns, *table.dialogue_columns])}].",
    )
