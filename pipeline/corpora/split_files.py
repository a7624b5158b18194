"""A corpus that has one table per split, such as train.csv, dev.csv and test.csv."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

from pipeline.corpora.constants import SPLIT_NAMES
from pipeline.corpora.corpus import Turn
from pipeline.formats.tables import SPLITS

MIN_ID_DENSITY = 0.9  # fraction of the numbers up to a file's highest dialogue number that it uses
MIN_SAME_START_FRACTION = 0.8  # of shared ids, whose lowest turn number is the same in both files
MIN_LENGTH_RATIO = 0.5  # of a separate split's mean dialogue length to that of train
MAX_CHANCE_DIALOGUES = 2  # So few dialogues may agree in count, or differ in length, by chance.


@dataclass(frozen=True)
class SplitFile:
    """The turns of the table that holds one split."""

    split: str
    turns: list[Turn]
    turn_keys: set[tuple[str, int]]  # (dialogue, turn number); empty if the table has no turn numbers


def match_split_files(paths: list[str]) -> dict[str, str]:
    """Map splits to paths, if the paths nearest the root each name a different split, train among them."""
    depth = min((path.count("/") for path in paths), default=0)
    words_by_path = {
        path: Counter(re.findall("[a-z]+", path.lower())) for path in paths if path.count("/") == depth
    }
    paths_by_split: dict[str, str] = {}
    for path, words in words_by_path.items():
        # A word that all paths share, as in `test_corpus/train.csv`, names no split.
        distinct_words = {word for other_words in words_by_path.values() for word in words - other_words}
        splits = {SPLIT_NAMES[word] for word in distinct_words if word in SPLIT_NAMES}
        if len(splits) != 1 or paths_by_split.setdefault(splits.pop(), path) != path:
            return {}
    if "train" not in paths_by_split:
        return {}
    return {split: paths_by_split[split] for split in SPLITS if split in paths_by_split}


def merge_split_files(files: list[SplitFile]) -> list[Turn]:
    """Give each turn its file's split. Where ids restart in each file, prefix them with that split.

    Any other dialogue id that two files share is unchanged, so validation rejects it as being in two splits.
    """
    restarts = [has_restarting_ids(*pair) for pair in combinations(files, 2) if get_shared_dialogues(*pair)]
    prefix_dialogues = bool(restarts) and all(restarts)
    id_counts = Counter(turn.id for file in files for turn in file.turns)
    prefix_ids = prefix_dialogues or id_counts.total() > len(id_counts)
    return [
        replace(
            turn,
            id=f"{file.split}/{turn.id}" if prefix_ids else turn.id,
            dialogue=f"{file.split}/{turn.dialogue}" if prefix_dialogues else turn.dialogue,
            split=turn.split or file.split,
        )
        for file in files
        for turn in file.turns
    ]


def get_shared_dialogues(first: SplitFile, second: SplitFile) -> set[str]:
    """Return the dialogue ids that occur in both files."""
    return {turn.dialogue for turn in first.turns} & {turn.dialogue for turn in second.turns}


def has_restarting_ids(first: SplitFile, second: SplitFile) -> bool:
    """Distinguish files that number their dialogues independently from files that partition their rows."""
    if first.turn_keys and second.turn_keys:
        return has_restarting_turn_numbers(first, second)
    first_media, second_media = (
        {(turn.dialogue, clip.path) for turn in file.turns for clip in (turn.audio, turn.video) if clip.path}
        for file in (first, second)
    )
    return (
        not first_media & second_media
        and is_numbered_from_start(first)
        and is_numbered_from_start(second)
        and not (first.split == "train" and is_row_sample(first, second))
    )


def has_restarting_turn_numbers(first: SplitFile, second: SplitFile) -> bool:
    """Return whether a shared dialogue id has turn numbers in both files that one dialogue cannot have."""
    if all(len(file.turn_keys) == len(file.turns) for file in (first, second)):
        return bool(first.turn_keys & second.turn_keys)
    # A turn and its reply share a number here, so one dialogue may have that number in both files.
    first_starts, second_starts = (dict(sorted(file.turn_keys, reverse=True)) for file in (first, second))
    matches = [
        first_starts[dialogue] == second_starts[dialogue] for dialogue in get_shared_dialogues(first, second)
    ]
    return sum(matches) >= MIN_SAME_START_FRACTION * len(matches)


def is_numbered_from_start(file: SplitFile) -> bool:
    """Return whether the ids with each prefix end in the numbers from 0 or 1 up, with few gaps."""
    dialogues = {turn.dialogue for turn in file.turns}
    highest_numbers: defaultdict[str, int] = defaultdict(int)
    for dialogue in dialogues:
        if not (match := re.fullmatch(r"(.*?)(\d+)", dialogue)):
            return False
        highest_numbers[match[1]] = max(highest_numbers[match[1]], int(match[2]))
    return len(dialogues) >= MIN_ID_DENSITY * sum(highest_numbers.values())


def is_row_sample(train: SplitFile, held_out: SplitFile) -> bool:
    """Return whether `held_out` may hold rows that were sampled from the dialogues of `train`.

    Such a file names nearly all of those dialogues, or has few rows for each. A separate split has fewer
    dialogues than train, of a similar length.
    """
    train_counts, held_out_counts = (
        Counter(turn.dialogue for turn in file.turns) for file in (train, held_out)
    )
    length_ratio = (held_out_counts.total() / len(held_out_counts)) / (
        train_counts.total() / len(train_counts)
    )
    shared_count = len(get_shared_dialogues(train, held_out))
    if shared_count >= MIN_ID_DENSITY * len(train_counts):
        return shared_count > MAX_CHANCE_DIALOGUES or length_ratio < 1
    return shared_count > MAX_CHANCE_DIALOGUES and length_ratio < MIN_LENGTH_RATIO
