"""Deciding, from a whole subtitle file, which row prefixes are speaker names.

A prefix is detected by its delimiter alone. Whether it is a name depends on how the file uses that delimiter,
and on whether the prefix recurs. Its spelling matters only where it occurs once, or where prefixes are rare.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.parsing.speaker_names import normalize_speaker

UNKNOWN_SPEAKER = "unknown"  # the speaker of a line that cannot be attributed
# The delimiter styles, in order of precedence.
PREFIX_STYLES = {
    "colon": re.compile(r"(?P<label>(?:[^:：]|:(?=\d))*?) ?(?::(?:\*\*)?(?: |$|(?=[^\W\d]))|： ?)"),
    "brackets": re.compile(
        r"(?P<label>\[.+?\]|[(（].+?[)）]|<.+?>|\{.+?\}|【.+?】|\*\*.+?\*\*) ?(?:[-–—] )?"
    ),
    "dash": re.compile(r"(?P<label>.+?) [-–—] "),
    "bar": re.compile(r"(?P<label>.+?)(?: \|| ?>>?) "),
    "corner quote": re.compile(r"(?P<label>[^「]+?) ?(?=「)"),
    "own row": re.compile(r"(?P<label>.+)"),
}
# These also match ordinary text, so they count only where nearly every cue has a recurring prefix.
AMBIGUOUS_STYLES = ("dash", "bar", "corner quote", "own row")
BRACKET_PAIRS = ("[]", "()", "（）", "<>", "{}", "【】", '""', "“”")
QUALIFIED_NAME = re.compile(r"(.+?) ?[(\[]([^()\[\]]*)[)\]]")
LEADING_QUALIFIER = re.compile(r"^(?:[(\[][^()\[\]]*[)\]] )+(?=\w)")  # a sound or a time before a name
SENTENCE_PUNCTUATION = re.compile(r"[!?…\"“”«»。，！？]")
# Bracketed sounds precede speech and recur just as names do. A sound word that only modifies nouns, as in
# "Music Teacher", does not match: no preposition, participle, adverb or finite verb follows it.
COMMON_SOUND = re.compile(
    r"\b(?:(?:(?:laugh|chuckl|giggl|sigh|gasp|groan|grunt|cough|scoff|sob|sniff|sniffl|scream|shout|whisper"
    r"|exhal|inhal|cheer)(?:e|e?s|b?ing|ter)?|cries|crying|music|applause)\b"
    r"(?!(?<!s)(?: (?!(?:and|at|from|in|on|out|over|through|to|with)\b)\w+(?<!ing)(?<!ly)(?<!s))+$)"
    r"|inaudible|crosstalk|silence|clears throat|speak(?:s|ing)|^in \w+$)\b",
    re.IGNORECASE,
)
# Before a capitalized sentence, only its spelling distinguishes a heading from a speaker with one line.
COMMON_HEADING = re.compile(
    r"warning|caution|danger|attention|alert|error|note|notice|reminder|important|disclaimer|update|tip|hint",
    re.IGNORECASE,
)
# Thresholds on the fraction of cues that have a prefix.
TRANSCRIPT_FRACTION = 0.8  # From here, the file is assumed to name the speaker of every cue.
COMMON_FRACTION = 0.2  # From here, prefixes are names even if none recurs.
RARE_FRACTION = 0.05  # Below it, recurring phrases such as "He said:" are as likely as names.
MIN_RECURRING_CUES = 4  # over all prefixes, below `COMMON_FRACTION`
MAX_NAME_WORDS, MAX_NAME_CHARACTERS = 4, 40  # of a prefix that occurs once


class Prefix(NamedTuple):
    """A row split at a delimiter into the label before it and the remaining text."""

    label: str  # without delimiters; empty for a bare marker such as "[]:"
    remainder: str


class Candidate(NamedTuple):
    """One occurrence of a prefix that may be a speaker name."""

    label: str
    cue_index: int
    row_index: int
    is_alone: bool  # nothing follows it in its cue
    remainder: str


@dataclass(frozen=True)
class Convention:
    """How a file marks its speakers."""

    style: str
    names: dict[str, str]  # by label; empty for a label that may be a heading
    is_transcript: bool  # nearly every cue names its speaker

    def split_known_name(self, text: str, style: str) -> tuple[str, str] | None:
        """Return (speaker, speech) if `text` starts with one of the file's labels in `style`, else None."""
        if not (prefix := split_prefix(text, style)) or prefix.label not in self.names:
            return None
        return (name, prefix.remainder) if (name := self.names[prefix.label]) else (UNKNOWN_SPEAKER, text)


def split_prefix(text: str, style: str) -> Prefix | None:
    """Split `text` at the delimiter of `style`, a key of `PREFIX_STYLES`. Return None if it has none."""
    if not (match := PREFIX_STYLES[style].match(text)):
        return None
    label = match["label"].strip("* ")
    if label[:1] + label[-1:] in BRACKET_PAIRS:
        label = label[1:-1].strip()
    return Prefix(label if any(map(str.isalnum, label)) else "", text[match.end() :])


def strip_qualifier(label: str) -> str:
    """Return `label` without its qualifiers: "BOB (whispering)" and "[laughs] BOB" give "BOB"."""
    label = LEADING_QUALIFIER.sub("", label)
    return match[1] if (match := QUALIFIED_NAME.fullmatch(label)) else label


def is_short_phrase(name: str) -> bool:
    """Return whether `name` is within the length limits of a name, and has no sentence punctuation."""
    is_short = len(name.split()) <= MAX_NAME_WORDS and len(name) <= MAX_NAME_CHARACTERS
    return is_short and not SENTENCE_PUNCTUATION.search(name)


def is_capitalized_name(name: str) -> bool:
    """Return whether `name` is a short phrase with no lower-case word. Caseless scripts qualify."""
    has_lowercase_word = any(word[0].islower() for word in name.split())
    return is_short_phrase(name) and any(map(str.isalpha, name)) and not has_lowercase_word


def detect_convention(cues: list[list[str]]) -> Convention | None:
    """Return the convention that names the most cues, or None if no style names any.

    `cues` holds the rows of each cue, with "" for a row that cannot start a turn.
    """
    best_convention, best_count = None, 0
    for style in PREFIX_STYLES:
        candidates = list_candidates(cues, style)
        convention = select_names(style, candidates, len(cues))
        named_count = len(
            {candidate.cue_index for candidate in candidates if candidate.label in convention.names}
        )
        if named_count > best_count and not (
            best_convention and style in AMBIGUOUS_STYLES and best_convention.is_transcript
        ):
            best_convention, best_count = convention, named_count
    return best_convention


def list_candidates(cues: list[list[str]], style: str) -> list[Candidate]:
    """Return the prefixes in `style` that may be names, given the rows of each of `cues`."""
    candidates = [
        Candidate(
            prefix.label,
            cue_index,
            row_index,
            not prefix.remainder and row_index == len(rows) - 1,
            prefix.remainder,
        )
        for cue_index, rows in enumerate(cues)
        for row_index, row in enumerate(rows[:1] if style in AMBIGUOUS_STYLES else rows)
        if (prefix := split_prefix(row, style)) and prefix.label
    ]
    # A wrapped sentence may put any phrase at the start of a later row.
    first_row_labels = {candidate.label for candidate in candidates if candidate.row_index == 0}
    candidates = [
        candidate
        for candidate in candidates
        if candidate.label in first_row_labels or is_capitalized_name(strip_qualifier(candidate.label))
    ]
    if style == "colon":
        return [] if are_clause_prefixes(candidates, cues) else candidates
    # A label that is often the only content of its cue is a sound description or speech.
    label_counts, alone_counts = (
        Counter(candidate.label for candidate in candidates),
        Counter(candidate.label for candidate in candidates if candidate.is_alone),
    )
    return [
        candidate
        for candidate in candidates
        if 3 * alone_counts[candidate.label] < label_counts[candidate.label]
        and not COMMON_SOUND.search(candidate.label)
    ]


def are_clause_prefixes(candidates: list[Candidate], cues: list[list[str]]) -> bool:
    """Return whether lower case follows each prefix, as in "Note: this", and starts no other cue."""
    prefixed_indices = {candidate.cue_index for candidate in candidates}
    other_rows = [rows[0] for index, rows in enumerate(cues) if rows and index not in prefixed_indices]
    return (
        len(other_rows) >= len(prefixed_indices)
        and all(row[:1].isupper() for row in other_rows)
        and all(
            candidate.remainder[:1].islower() and not candidate.label.isupper() for candidate in candidates
        )
    )


def starts_with_capital(text: str) -> bool:
    """Return whether `text` starts with a capital letter that the pronoun "I" does not account for."""
    return text[:1].isupper() and not re.match(r"I\b", text)


def find_headings(candidates: list[Candidate]) -> set[str]:
    """Return the labels that may be headings, such as "Warning:", unless they recur.

    These match `COMMON_HEADING`, or are one word before lower case, where a capital follows most labels.
    """
    labels = {candidate.label for candidate in candidates if COMMON_HEADING.fullmatch(candidate.label)}
    if 2 * sum(candidate.remainder[:1].isupper() for candidate in candidates) > len(candidates):
        labels |= {
            candidate.label
            for candidate in candidates
            if candidate.label.isalpha() and candidate.label.istitle() and candidate.remainder[:1].islower()
        }
    return labels


def select_names(style: str, candidates: list[Candidate], cue_count: int) -> Convention:
    """Return the convention of `style` with the `candidates` that are names among `cue_count` cues."""
    names = get_display_names({candidate.label for candidate in candidates})
    name_counts = Counter(normalize_speaker(names[candidate.label]) for candidate in candidates)
    recurring = {label for label, name in names.items() if name_counts[normalize_speaker(name)] > 1}
    capitalized = {label for label, name in names.items() if is_capitalized_name(name)}
    short = {label for label, name in names.items() if is_short_phrase(name)}
    speakers = names | dict.fromkeys(find_headings(candidates) - recurring, "")

    def create_convention(labels: Iterable[str], is_transcript: bool) -> Convention:
        return Convention(style, {label: speakers[label] for label in labels}, is_transcript)

    def get_cue_indices(labels: set[str]) -> set[int]:
        return {candidate.cue_index for candidate in candidates if candidate.label in labels}

    min_transcript_cues = max(TRANSCRIPT_FRACTION * cue_count, 3 if style == "colon" else 2)
    if style in AMBIGUOUS_STYLES:
        accepted = recurring | capitalized
        is_transcript = (
            len(get_cue_indices(accepted)) >= min_transcript_cues
            and 2 * len(get_cue_indices(recurring)) >= cue_count
        )
        return create_convention(accepted if is_transcript else (), is_transcript)
    if len(get_cue_indices(recurring | (short if style == "colon" else capitalized))) >= min_transcript_cues:
        is_complete = (style == "colon" or recurring) and len(get_cue_indices(set(names))) == cue_count
        accepted = set(names) if is_complete else recurring | (short if style == "colon" else capitalized)
        # Among capitalized names, [door slams] is a sound description.
        if style == "brackets" and not any(map(str.islower, recurring)):
            accepted = {label for label in accepted if not label.islower()}
        return create_convention(accepted, is_transcript=True)

    if style == "brackets":
        accepted = recurring & capitalized
    elif recurring and all(names[label].isupper() for label in recurring):
        # Among IDA and MAX, "Look:" is speech.
        accepted = recurring | {
            label for label in capitalized if not names[label].istitle() or " " in names[label]
        }
        accepted |= capitalized & {
            candidate.label for candidate in candidates if starts_with_capital(candidate.remainder)
        }
    else:
        accepted = recurring | capitalized
    named_cue_indices = get_cue_indices(accepted)
    # A vocative, as in "Okay, Ann:", is no evidence that the file uses names.
    names_first_cue = style == "colon" and 0 in get_cue_indices(
        {label for label in accepted if label in recurring or "," not in label}
    )
    uses_names = (
        len(named_cue_indices) >= max(1 if names_first_cue else 2, COMMON_FRACTION * cue_count)
        or len(get_cue_indices(recurring & capitalized)) >= MIN_RECURRING_CUES
        or len(get_cue_indices(recurring & accepted)) >= max(MIN_RECURRING_CUES, RARE_FRACTION * cue_count)
        or (names_first_cue and len(get_cue_indices(recurring | accepted & capitalized)) > 1)
    )
    return create_convention(accepted if uses_names else (), is_transcript=False)


def get_display_names(labels: set[str]) -> dict[str, str]:
    """Map each of `labels` to its speaker name, which omits the label's qualifier.

    A qualifier stays if it distinguishes speakers, as in "Ann (Sales)" and "Ann (Legal)".
    """
    labels_by_name = defaultdict(list)
    for label in labels:
        labels_by_name[strip_qualifier(label)].append(label)
    names: dict[str, str] = {}
    for name, variants in labels_by_name.items():
        full_names = {label: LEADING_QUALIFIER.sub("", label) for label in variants}
        qualifiers = {full_name.removeprefix(name).strip(" ([])") for full_name in full_names.values()}
        is_ambiguous = len(qualifiers) > 1 and all(
            (qualifier.istitle() or qualifier.isdecimal()) and not COMMON_SOUND.search(qualifier)
            for qualifier in qualifiers
        )
        names |= full_names if is_ambiguous else dict.fromkeys(variants, name)
    return names
