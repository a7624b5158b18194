"""Speaker identity: which names in a transcript denote the same speaker."""

from collections import defaultdict
from collections.abc import Iterable


def normalize_speaker(name: str) -> str:
    """Return the key that identifies the speaker `name`. Names are compared case-insensitively."""
    return name.casefold()


def index_speakers(dialogues: Iterable[str], speakers: Iterable[str]) -> list[int]:
    """Return each utterance's speaker index within its dialogue, from 0 in order of first appearance.

    `dialogues` and `speakers` hold the dialogue id and the speaker name of each utterance.
    """
    indices: defaultdict[str, dict[str, int]] = defaultdict(dict)
    return [
        indices[dialogue].setdefault(normalize_speaker(speaker), len(indices[dialogue]))
        for dialogue, speaker in zip(dialogues, speakers, strict=True)
    ]
