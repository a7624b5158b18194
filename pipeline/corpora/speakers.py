"""Speaker identity across dialogues, and the overlap of speakers between splits."""

import re
from typing import NamedTuple

import pandas as pd

from pipeline.parsing.speaker_names import normalize_speaker

# Names that denote a different person in each dialogue.
ROLE_NAME = re.compile(
    r"(?:the )?(?:speaker|listener|person|participant|subject|unknown|other|all|both|none|na|n/a|[?-]+"
    r"|agent|customer|client|caller|callee|operator|advisor|support|buyer|seller|seeker|supporter"
    r"|user|usr|system|sys|assistant|bot|human|interviewer|interviewee|moderator|host|guest"
    r"|doctor|nurse|therapist|counsell?or|patient|teacher|tutor|student|parent|mother|father|child"
    r"|male|female|man|woman|left|right)"
)
# A, 2, S1, Speaker B, SPEAKER_00: an index within the dialogue, or an id within the corpus.
ENUMERATED_NAME = re.compile(rf"(?:(?:{ROLE_NAME.pattern}|spk|channel|ch|s|p)[ _#-]*)?\d+|(?:\w+[ _-])?[a-z]")


class SpeakerOverlap(NamedTuple):
    """How many of a split's identified speakers occur in train."""

    seen_count: int  # identified speakers of the split who also have a turn in train
    speaker_count: int


def identify_speakers(turns: pd.DataFrame) -> pd.Series:
    """Return a corpus-wide id for each row's `speaker`, or "" where the name identifies no person.

    Enumerated names are ids only if the corpus has more of them than one dialogue needs: `01` to `24` in
    monologues are ids, and `A` and `B` in two-party dialogues are not.
    """
    names = turns["speaker"].map(normalize_speaker)
    sessions = turns["dialogue"].str.extract(r"^(Ses\d\d)[FM]_", expand=False)
    if sessions.notna().all() and names.isin(["f", "m"]).all():  # IEMOCAP has two actors per session.
        return sessions + turns["speaker"].str.upper()
    unique_names = names.unique()
    generic_names = [name for name in unique_names if ROLE_NAME.fullmatch(name)]
    enumerated_names = [name for name in unique_names if ENUMERATED_NAME.fullmatch(name)]
    max_per_dialogue = names[names.isin(enumerated_names)].groupby(turns["dialogue"]).nunique().max()
    if len(enumerated_names) <= max_per_dialogue + 1:
        generic_names += enumerated_names
    return names.mask(names.isin(generic_names), "")


def count_seen_speakers(speaker_ids: pd.Series, splits: pd.Series, split: str) -> SpeakerOverlap:
    """Count the identified speakers of `split`, and those of them who also speak in train."""
    speakers = set(speaker_ids[splits == split]) - {""}
    return SpeakerOverlap(len(speakers & set(speaker_ids[splits == "train"])), len(speakers))


def describe_speaker_overlap(overlap: SpeakerOverlap, split: str) -> str:
    """Return one line on the `overlap` of `split` with train, for the label summary and the report."""
    title = f"{split.capitalize()} speakers seen in training"
    if not overlap.speaker_count:
        return f"{title}: unknown, as their names are generic (such as A and B, or Agent and Customer)"
    fraction = overlap.seen_count / overlap.speaker_count
    return f"{title}: {overlap.seen_count:,} of {overlap.speaker_count:,} ({fraction:.0%})"
