"""Parsing and formatting of timestamps, for table cells and subtitle cues."""

import re
from typing import NamedTuple

CELL_CLOCK_FORMATS = [
    # 1:02, 0:01:02,5, pandas's `0 days 00:01:02.5` and f4's 00:01:02-5
    re.compile(r"(?:0 days? )?(?:(\d+):)?(\d+):([0-5]?\d)(?:[.,-](\d+))?"),
    re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d):(\d{3})"),  # milliseconds after a colon
    re.compile(r"(\d\d?)\.([0-5]\d)\.([0-5]\d)[.,](\d+)"),  # periods as separators
]
CUE_CLOCK_FORMAT = r"(?:(\d+):)?(\d+):(\d\d?)(?:(?:[.,]|:(?=\d{3}))(\d+))?"
CUE_TIMING = re.compile(rf"{CUE_CLOCK_FORMAT}\s*-->\s*{CUE_CLOCK_FORMAT}(?:\s.*)?")
NUMBER = r"(\d+(?:[.,]\d+)?)"
# 1.5s, 1500 ms, 1m30s and ISO 8601's PT1M30S
DURATION = re.compile(
    rf"(?:pt)?(?:{NUMBER} ?h ?)?(?:{NUMBER} ?m(?:in)? ?)?(?:{NUMBER} ?s(?:ecs?|econds?)? ?)?"
    r"(?:(\d+(?:\.\d+)?) ?ms)?"
)
DURATION_UNIT_SECONDS = (3600, 60, 1, 0.001)
FRAME_TIMECODE = re.compile(r"\d+:\d\d:\d\d[:;]\d\d?")
MILLISECOND_COLUMN = re.compile(r"(?:^|[\W_])(?:ms|msec|millis|milliseconds)\W?$")


class ClockTime(NamedTuple):
    """The digits of each field of `hours:minutes:seconds.fraction`. An absent field is empty."""

    hours: str
    minutes: str
    seconds: str
    fraction: str

    def to_seconds(self, counts_milliseconds: bool = False) -> float:
        """Return the time in seconds. With `counts_milliseconds`, the fraction `90` is 0.09 s, not 0.9 s."""
        fraction = int(self.fraction or 0) / 1000 if counts_milliseconds else float(f"0.{self.fraction}")
        return 3600 * int(self.hours or 0) + 60 * int(self.minutes) + int(self.seconds) + fraction


def parse_timestamp(text: str) -> float | None:
    """Return the seconds of a table cell that holds a clock time or a duration with units, otherwise None."""
    text = " ".join(text.lower().strip("[]()# ").split())
    for pattern in CELL_CLOCK_FORMATS:
        if match := pattern.fullmatch(text):
            return round(ClockTime(*match.groups("")).to_seconds(), 6)
    if (match := DURATION.fullmatch(text)) and any(match.groups()):
        terms = zip(match.groups("0"), DURATION_UNIT_SECONDS, strict=True)
        return round(sum(float(amount.replace(",", ".")) * unit for amount, unit in terms), 6)
    return None


def parse_cue_timing(line: str) -> list[ClockTime] | None:
    """Return the start and end of a subtitle timing line, `START --> END`, or None if it is malformed."""
    if match := CUE_TIMING.fullmatch(line):
        times = [ClockTime(*match.groups("")[:4]), ClockTime(*match.groups("")[4:])]
        # 60 is a field that was rounded up without carry.
        if all(int(time.seconds) <= 60 and (not time.hours or int(time.minutes) <= 60) for time in times):
            return times
    return None


def convert_cue_times(times: list[ClockTime]) -> list[float]:
    """Convert all `times` of one subtitle file to seconds.

    Only the whole file shows whether a fraction is decimal or a count of milliseconds.
    """
    fractions = {time.fraction for time in times}
    has_milliseconds = max(map(len, fractions - {"1000"}), default=0) == 3
    # A writer that does not pad seconds does not pad milliseconds: 0:0:2.90 is 2.090 s.
    is_unpadded = any(
        len(time.seconds) == 1 or (time.hours and len(time.minutes) == 1) for time in times
    ) and not any(len(fraction) > 1 and fraction[0] == "0" for fraction in fractions)
    return [
        round(time.to_seconds(has_milliseconds and (is_unpadded or time.fraction == "1000")), 3)
        for time in times
    ]


def format_timestamp(seconds: float) -> str:
    """Return `seconds` as `hh:mm:ss.mmm`, the WebVTT format."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
