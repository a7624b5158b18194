"""Separating a cue's text from its markup and its sound descriptions."""

import html
import re
import unicodedata
from typing import NamedTuple

# Terminal color codes, NUL, end-of-file and directional marks, byte order marks, zero-width spaces and soft
# hyphens. Joiners belong to the spelling.
INVISIBLE_CHARACTER = re.compile(
    r"\x1b\[[\d;]*m|[\x00\x1a\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)
VOICE_TAG = re.compile(r"<v(?:\.[\w.-]+)?\s+([^<>]+)>", re.IGNORECASE)
LINE_BREAK = re.compile(r"\n|<\s*/?br\s*/?\s*>", re.IGNORECASE)
CLOSING_TAG = re.compile(r"<\s*/\s*([a-z]\w*)", re.IGNORECASE)
FORMAT_TAG_NAMES = ("b", "i", "u", "s", "c", "v", "p", "font", "span", "em", "strong", "sub", "sup", "ruby")
# Attributes need a value, so that "a < b and c > d" stays text.
TAG = re.compile(
    r"""<\s*(?:/\s*)?([a-z]\w*)(?:\.[\w.#-]+)?(?:\s+[\w:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+))*[\s/]*>""",
    re.IGNORECASE,
)
OTHER_MARKUP = re.compile(
    r"<(r[tp])>[^<]*(?:</\1>)?|<lang[.\s][^<>]*>|</lang>|<[\d:]+[.:]\d+>"  # WebVTT ruby, language, timestamp
    r"|\{(?:\\[^{}]*|/?[bius]|[ycfs]:[^{}]*)\}",  # SubStation and MicroDVD
    re.IGNORECASE,
)
# Parentheses around a whole sentence mark an aside, which is speech.
SOUND_DESCRIPTION = re.compile(
    r"\[[^\[\]]*\]|[(（][^()（）.!?。！？]*[)）]|<[^\W\d][^<>]*>|【[^【】]*】|\*[^*.!?]+\*"
)
MUSIC_SYMBOLS = "♩♪♫♬🎵🎶"


class CueRow(NamedTuple):
    """One displayed row of a cue, without markup."""

    voice: str  # the name in the enclosing voice tag, or empty
    text: str


def parse_rows(payload: str) -> list[CueRow]:
    """Return the non-empty rows of a cue's payload as plain text, split at voice tags too."""
    tag_names = {*FORMAT_TAG_NAMES, *map(str.lower, CLOSING_TAG.findall(payload))}
    parts = ["", *VOICE_TAG.split(payload)]
    return [
        CueRow(strip_markup(voice, tag_names), text)
        for voice, part in zip(parts[::2], parts[1::2], strict=True)
        for row in LINE_BREAK.split(part)
        if (text := strip_markup(row, tag_names))
    ]


def strip_markup(text: str, tag_names: set[str]) -> str:
    """Remove the tags in `tag_names`, other markup and invisible characters, and decode HTML entities."""
    text = TAG.sub(lambda tag: "" if tag[1].lower() in tag_names else tag[0], OTHER_MARKUP.sub("", text))
    text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
    return " ".join(INVISIBLE_CHARACTER.sub("", text).split())


def has_speech(text: str) -> bool:
    """Return whether `text` holds more than sound descriptions, music symbols and punctuation."""
    return any(
        character not in MUSIC_SYMBOLS and unicodedata.category(character)[0] in "LNS"
        for character in SOUND_DESCRIPTION.sub("", text)
    )
