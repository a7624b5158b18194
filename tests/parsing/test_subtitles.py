"""Speakers, text and times from SRT and WebVTT files."""

from itertools import product

import numpy as np
import pytest

from pipeline.errors import UserError
from pipeline.parsing.subtitles import read_subtitles
from pipeline.parsing.timestamps import format_timestamp
from tests.conftest import ROOT

FIXTURES = ROOT / "tests/fixtures/subtitles"
KETTLE_TEXTS = [
    "The kettle is broken again.",
    "Oh no, that is the third time.",
    "I am so tired of it.",
    "Then we buy a new one today!",
]
LADDER_TEXTS = [
    "The ladder is gone again.",
    "Oh no, who took it?",
    "I am sick of looking for it.",
    "Found it, behind the shed!",
]


def read_turns(tmp_path, content, name="talk.srt", encoding="utf-8"):
    (tmp_path / name).write_bytes(content.encode(encoding))
    return read_subtitles(tmp_path / name)[0]


def format_srt(*cues):
    return "".join(
        f"{index}\n00:00:{index:02},000 --> 00:00:{index:02},900\n{cue}\n\n"
        for index, cue in enumerate(cues, 1)
    )


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (
            ["Ann: Hello\nthere.", "And more.", "DR. LEE: Hi"],
            ["Ann|Hello there.", "Ann|And more.", "DR. LEE|Hi"],
        ),
        (["- Ann: One.\n- Speaker 2: Two."], ["Ann|One.", "Speaker 2|Two."]),
        (["BOB (whispering): One", ">> Two", "MAN [on phone]: 3"], ["BOB|One", "unknown|Two", "MAN|3"]),
        (["jo smith: One", "Lee, Al: Two", "Bo (he/him): 3"], ["jo smith|One", "Lee, Al|Two", "Bo|3"]),
        (["Subtitles: us", *["One"] * 9], ["unknown|Subtitles: us", *["unknown|One"] * 9]),
        (["Ann:\nOne.", "- Two.\n- Three."], ["Ann|One.", "Ann|Two.", "unknown|Three."]),
        (["<v Ann>Look: one.</v> <v.loud Bo B>Two."], ["Ann|Look: one.", "Bo B|Two."]),
        (
            ["One.", "Look: two.", "At 10:30 it was"],
            ["unknown|One.", "unknown|Look: two.", "unknown|At 10:30 it was"],
        ),
        (["Ann: I said: no", "I said: no"], ["Ann|I said: no", "Ann|I said: no"]),
        (['{\\an8}<font color="red"><i>Ann:</i></font> I <3 R&D &amp; a < b'], ["Ann|I <3 R&D & a < b"]),
        (["42", "", "-5 degrees", "one\n\ntwo"], ["unknown|42", "unknown|-5 degrees", "unknown|one two"]),
    ],
)
def test_speakers_and_text(tmp_path, cues, expected):
    assert [f"{turn.speaker}|{turn.text}" for turn in read_turns(tmp_path, format_srt(*cues))] == expected


def test_webvtt_metadata_is_not_parsed_as_speech(tmp_path):
    content = (
        "WEBVTT - a talk\n\nSTYLE\n::cue { color: red }\n\nintro\n01:02.500 --> 01:04.000 align:start\n"
        "<v Ann>One <00:01:03.000>two\n\nNOTE a comment\nof two lines\n\n"
        "second\n00:01.000 --> 00:02.000\n<v Bo>First"
    )
    assert [turn[:4] for turn in read_turns(tmp_path, content, "talk.VTT")] == [
        (1, 2, "Bo", "First"),
        (62.5, 64, "Ann", "One two"),
    ]


def test_rolling_captions_are_deduplicated(tmp_path):
    cues = {"0:0:0.0 --> 0:0:2.0": " \none<00:00:01.000><c> two</c>", "0:0:2.0 --> 0:0:2.01": "one two\n "}
    cues |= {"0:0:2.01 --> 0:0:4.0": "one two\nthree", "0:0:4.0 --> 0:0:4.01": "three\n "}
    content = "WEBVTT\nKind: captions\n\n" + "\n\n".join(map("\n".join, cues.items()))
    assert [turn.text for turn in read_turns(tmp_path, content, "talk.vtt")] == ["one two", "three"]


@pytest.mark.parametrize("seed", range(20))
def test_cues_round_trip_in_any_encoding_and_line_ending(tmp_path, seed):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(0, 9_000_000, (6, 2)).ravel()).reshape(6, 2) / 1000
    words = ["Grüße", "😀", "7", "a, b", "=1+1", "NOTE"]
    cues = [(*span, rng.choice(["Ann", "Émile"]), " ".join(rng.choice(words, 3))) for span in times]
    mark, gap = rng.choice([",", "."]), rng.choice(["\n", "\n\n", "\n \n\n"])
    blocks = [
        f"{index}\n"
        + f"{format_timestamp(start)} --> {format_timestamp(end)}".replace(".", mark)
        + f"\n{speaker}: {text}"
        for index, (start, end, speaker, text) in enumerate(cues)
    ]
    content = gap.join(blocks).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    assert [
        turn[:4]
        for turn in read_turns(tmp_path, content, encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    ] == cues


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no subtitles"),
        (format_srt("One", "Two").replace("02,900", "2x"), "line 6: the times must look like"),
        (format_srt("One", "Two").replace("02,000 -->", "02,000 ->"), "line 6: the times must look like"),
        (format_srt("One", "Two").replace("02,000 -->", "02,000 —>"), "line 6: the times must look like"),
        (format_srt("One", "Two").replace("02,000 -->", "02,000 -"), "line 6: the times must look like"),
        (
            format_srt("One", "Two").replace("00:00:02,000", "0O:00:02,000"),
            "line 6: the times must look like",
        ),
        (format_srt("One").replace("01,000", "01:12"), "line 2: the times must look like"),
        (format_srt("One").replace("01,900", "75,900"), "line 2: the times must look like"),
        (format_srt("[Music]", "..."), "has no speech"),
        (format_srt("Grüße"), "line 3: the file is not UTF-8"),
    ],
)
def test_malformed_file_error_names_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_turns(tmp_path, content, encoding="cp1252" if "UTF-8" in message else "utf-8")


def describe_turns(turns):
    return [f"{turn.speaker}|{turn.text}" for turn in turns]


@pytest.mark.parametrize(
    ("name", "speakers", "texts"),
    [
        (
            "title-in-name.vtt",
            ["Ann Lee", "Bob Ray, PhD"] * 2 + ["Ann Lee"],
            ["Hello there.", "I am furious.", "Why?", "Because.", "Sorry."],
        ),
        (
            "team-in-name.vtt",
            (["Ann Oak"] * 4 + ["Bo Elm | Sales"]) * 2,
            [
                "I hate this plan." if index % 5 == 4 else f"Line number {index} of my report."
                for index in range(10)
            ],
        ),
        ("devanagari.srt", ["सीमा", "राहुल"] * 2, KETTLE_TEXTS),
        ("whisperx.srt", ["SPEAKER_00", "SPEAKER_01"] * 2, KETTLE_TEXTS),
        ("own-line.vtt", ["Ann Oak", "Bo Elm"] * 2, KETTLE_TEXTS),
        ("speaker-in-cue-id.vtt", ["Speaker 1", "Speaker 2"] * 2, LADDER_TEXTS),
        (
            "marks-and-arrow.vtt",
            ["Ann", "Bo"] * 2,
            ["When shall we meet?", "Any time.", "Say when.", "Let me see. 10:30 -> 11:00 suits me"],
        ),
        ("markup.srt", ["unknown"] * 3, ["The kettle is broken.", "Oh no.", "It is H2O."]),
        ("sound-only-cues.srt", ["IDA", "MAX", "IDA"], LADDER_TEXTS[:3]),
        ("word-highlight.srt", ["unknown"] * 2, KETTLE_TEXTS[:2]),
        (
            "rolling-long-hold.vtt",
            ["unknown"] * 4,
            [
                "we left the house at nine",
                "and the bus never came",
                "so we walked in the rain",
                "all the way to school",
            ],
        ),
    ],
)
def test_fixture_speakers_and_texts(name, speakers, texts):
    turns, _ = read_subtitles(FIXTURES / name)
    assert [(turn.speaker, turn.text) for turn in turns] == list(zip(speakers, texts, strict=True))


@pytest.mark.parametrize(
    ("name", "spans"),
    [
        ("millisecond-1000.srt", [(0, 2), (3, 5), (7.3, 7.9)]),
        ("unpadded-milliseconds.vtt", [(0, 1.5), (2.09, 2.6)]),
        ("backwards.srt", [(0, 2), (5.6, 5.6), (6, 8)]),
        ("word-highlight.srt", [(0, 1.41), (1.91, 3.9)]),
        ("rolling-long-hold.vtt", [(0, 2.4), (2.4, 4.4), (4.4, 6.4), (6.4, 8)]),
    ],
)
def test_fixture_spans(name, spans):
    assert [turn[:2] for turn in read_subtitles(FIXTURES / name)[0]] == spans


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "backwards.srt",
            "1 of 3 cues end before they start, and are given zero duration (first: {}, line 6).",
        ),
        ("sound-only-cues.srt", "2 of 5 cues have no speech and are left out (first: {}, line 6)."),
    ],
)
def test_corrections_are_noted(name, expected):
    assert read_subtitles(FIXTURES / name)[1] == [expected.format(name)]


@pytest.mark.parametrize(
    ("timing", "expected"),
    [
        ("00:00:02.5 --> 00:00:03.250", (2.5, 3.25)),
        ("0:0:2.5 --> 0:0:3.25", (2.5, 3.25)),
        ("00:00:02.1000 --> 00:00:03.2500", (2.1, 3.25)),
        ("00:00:60,000 --> 00:60:00,000", (60, 3600)),
        ("00:00:02:500 --> 00:00:03:000", (2.5, 3)),
        ("75:02.000 --> 75:03.000", (4502, 4503)),
        ("00:02 --> 00:03", (2, 3)),
    ],
)
def test_timestamp_formats(tmp_path, timing, expected):
    assert read_turns(tmp_path, f"1\n{timing}\nOne")[0][:2] == expected


NAME_PAIRS = [
    ("Ann", "Bo"),
    ("ann.oak@example.org", "+1 555 0100"),
    ("Dr. Ann-Marie van der Oak, Head of Sales (she/her) | Remote", "Bo's iPhone"),
    ("SPEAKER_00", "SPEAKER_01"),
    ("甲", "乙"),
    ("سارة", "ก้อง"),
    ("1", "2"),
]
PREFIX_TEMPLATES = [
    *(
        "{}: {}",
        "{} : {}",
        "{}：{}",
        "{}:{}",
        "{}:\n{}",
        ">> {}: {}",
        "- {}: {}",
        "**{}:** {}",
        "<b>{}</b>: {}",
    ),
    *("[{}]: {}", "[{}] {}", "- [{}] {}", "【{}】{}", "[{}]\n{}", "{} - {}", "{}\n{}"),
]


@pytest.mark.parametrize("template", PREFIX_TEMPLATES)
def test_recurring_prefix_is_a_name_in_any_style(tmp_path, template):
    for names in NAME_PAIRS:
        expected = list(zip(names * 2, KETTLE_TEXTS, strict=True))
        turns = read_turns(tmp_path, format_srt(*(template.format(*turn) for turn in expected)))
        assert [(turn.speaker, turn.text) for turn in turns] == expected


@pytest.mark.parametrize("seed", range(20))
def test_cue_without_prefix_inherits_the_previous_speaker(tmp_path, seed):
    rng = np.random.default_rng(seed)
    names, cues, expected = NAME_PAIRS[seed % len(NAME_PAIRS)], [], []
    for name in names * 3:
        for text_index, text in enumerate(rng.choice(KETTLE_TEXTS, rng.integers(1, 9))):
            cues.append(text if text_index else f"{name}: {text}")
            expected.append(f"{name}|{text}")
    assert describe_turns(read_turns(tmp_path, format_srt(*cues))) == expected


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["Ann: 1.", "Bo: 2.", "Ann: 3. Bo: 4."], ["Ann|1.", "Bo|2.", "Ann|3.", "Bo|4."]),
        (["Ann: One.", "- Two.", ">> 3 >> 4"], ["Ann|One.", "unknown|Two.", "unknown|3", "unknown|4"]),
        (["Ann: One.", "- Two. - Three."], ["Ann|One.", "Ann|Two.", "unknown|Three."]),
        (["Ann: One.", "[]: Two.", ">>: 3"], ["Ann|One.", "unknown|Two.", "unknown|3"]),
        (
            ["IDA: 1", "Look: 2", "MAX: 3", "IDA: 4", "5", "6"],
            ["IDA|1", "IDA|Look: 2", "MAX|3", "IDA|4", "IDA|5", "IDA|6"],
        ),
        (["Ann: One", "Bo van Elm: Two"], ["Ann|One", "unknown|Bo van Elm: Two"]),
        (
            ["Ann: 1", "Ann: 2", "Ann: 3", "Ann: 4", "the room on floor two: 5"],
            ["Ann|1", "Ann|2", "Ann|3", "Ann|4", "the room on floor two|5"],
        ),
        (["Ann (Sales): 1", "Ann (Legal): 2"], ["Ann (Sales)|1", "Ann (Legal)|2"]),
        (["Ann: We open on\nMonday: at nine.", "Bo: Good."], ["Ann|We open on Monday: at nine.", "Bo|Good."]),
        (
            ["[Laughs] 1", "[Sighs] 2", "[Laughs] 3"],
            ["unknown|[Laughs] 1", "unknown|[Sighs] 2", "unknown|[Laughs] 3"],
        ),
        (["[Bell] 1", "[Bell]", "[Bell] 2"], ["unknown|[Bell] 1", "unknown|[Bell] 2"]),
        (
            ["Ann: One.", "♪ La la ♪", "Two.", "Bo: (nods)", "(Not me.)"],
            ["Ann|One.", "unknown|♪ La la ♪", "Ann|Two.", "Bo|(Not me.)"],
        ),
        (["<v Ann>One.", "Bo: Two.", "Bo: Three."], ["Ann|One.", "Bo|Two.", "Bo|Three."]),
        (["Okay, Ann: go.", "No."], ["unknown|Okay, Ann: go.", "unknown|No."]),
        (["Ann: 1", "Bo: 2", "Ann: And\nthe winner is: Bo"], ["Ann|1", "Bo|2", "Ann|And the winner is: Bo"]),
        (
            ["[Ann] 1", "[Bo] 2", "[Ann] 3", "[Bo] 4", "[Ann and Bo] 5"],
            ["Ann|1", "Bo|2", "Ann|3", "Bo|4", "Ann and Bo|5"],
        ),
        (["\x1b[32mAnn: One\x1b[0m\x00"], ["Ann|One"]),
        (["No.", "No.", "No."], ["unknown|No."] * 3),
        (["Note: this is taped.", "Hello."], ["unknown|Note: this is taped.", "unknown|Hello."]),
        (["Ann: hello", "there", "Bo: hi", "again"], ["Ann|hello", "Ann|there", "Bo|hi", "Bo|again"]),
        (["Ann: 1", "Bo: 2", "[laughs] Ann: 3", "[00:04] Bo: 4"], ["Ann|1", "Bo|2", "Ann|3", "Bo|4"]),
        (["Ann (Laughs): 1", "Ann (Sighs): 2"], ["Ann|1", "Ann|2"]),
        (
            ["[Ann] 1", "[Bo] 2", "[door slams] 3", "[Ann] 4", "[Bo] 5"],
            ["Ann|1", "Bo|2", "unknown|[door slams] 3", "Ann|4", "Bo|5"],
        ),
        (["[In French] 1", "[In French] 2"], ["unknown|[In French] 1", "unknown|[In French] 2"]),
        (["甲「一」", "乙「二」"] * 2, ["甲|「一」", "乙|「二」"] * 2),
        (
            ["a < b and c > d<br/>e", "<ruby>字<rt>ji</rt></ruby> <x>y</x> <z>"],
            ["unknown|a < b and c > d e", "unknown|字 y <z>"],
        ),
    ],
)
def test_ambiguous_text(tmp_path, cues, expected):
    assert describe_turns(read_turns(tmp_path, format_srt(*cues))) == expected


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("ANN", "Cy: Good day.", "Cy"),
        ("ann", "cy: Good day.", "unknown"),
        ("Ann", "Cy's iPhone: Good day.", "unknown"),
        ("Ann", "+1 555 0100: Good day.", "unknown"),
        ("ANN", "Look: I did it.", "ANN"),
        ("Ann", "He said: Go home.", "Ann"),
    ],
)
def test_speaker_with_one_line_is_not_the_previous_speaker(tmp_path, name, row, expected):
    cues = [f"{name}: One.", "Two.", f"{name}: Three.", "Four.", row]
    assert [turn.speaker for turn in read_turns(tmp_path, format_srt(*cues))] == [name] * 4 + [expected]


@pytest.mark.parametrize(
    ("identifiers", "expected"),
    [
        (['1 "Ann Oak" (1001)', '2 "Bo Elm" (1002)'], ["Ann Oak", "Bo Elm"]),
        (["1 - Ann", "2 - Bo", "3 - Ann"], ["Ann", "Bo", "Ann"]),
        (["cue-1", "cue-2", "cue-3"], ["unknown"] * 3),
    ],
)
def test_cue_identifiers_as_speakers(tmp_path, identifiers, expected):
    cues = [f"{name}\n00:0{index}.000 --> 00:0{index}.500\nHello." for index, name in enumerate(identifiers)]
    assert [
        turn.speaker for turn in read_turns(tmp_path, "\n\n".join(["WEBVTT", *cues]), "a.vtt")
    ] == expected


def test_incremental_captions_are_deduplicated(tmp_path):
    payloads = ["we", "we left", "we left home\nand", "we left home\nand ran", "and ran\nfar"]
    content = "\n\n".join(
        f"00:0{index}.000 --> 00:0{index + 1}.000\n{text}" for index, text in enumerate(payloads)
    )
    assert [(turn.start, turn.text) for turn in read_turns(tmp_path, content)] == [
        (0, "we left home"),
        (2, "and ran"),
        (4, "far"),
    ]


@pytest.mark.parametrize("template", ["Sales: {}: {}", "<v Sales>{}: {}"])
def test_members_of_a_group_are_distinct_speakers(tmp_path, template):
    cues = [template.format(*turn) for turn in zip(["Ann", "Bo"] * 2, KETTLE_TEXTS, strict=True)]
    turns = read_turns(tmp_path, format_srt("Host: Welcome.", *cues, "Agreed.", "Host: Thanks."))
    assert [turn.speaker for turn in turns] == ["Host", *["Sales: Ann", "Sales: Bo"] * 2, "Sales: Bo", "Host"]
    assert [turn.text for turn in turns[1:5]] == KETTLE_TEXTS


def test_occasional_second_prefix_is_speech(tmp_path):
    texts = ["Question: Why?", "Answer: Because.", *KETTLE_TEXTS]
    turns = read_turns(tmp_path, format_srt(*(f"Ann: {text}" for text in texts)))
    assert describe_turns(turns) == [f"Ann|{text}" for text in texts]


@pytest.mark.parametrize(
    ("label", "is_name"),
    [
        *product(["Music Teacher", "MUSIC THEORY TEACHER", "Cheer Captain", "Crying Woman 2"], [True]),
        *product(["Soft Music", "Music Playing", "Music Fades Out", "Music On Radio"], [False]),
        *product(["Laughs Hard", "Laughing Softly", "Shouting In French", "Speaking French"], [False]),
    ],
)
def test_sound_word_that_modifies_a_noun_is_part_of_a_name(tmp_path, label, is_name):
    cues = [f"[{prefix}] {text}" for prefix, text in zip(["Ann", label] * 2, KETTLE_TEXTS, strict=True)]
    turns = read_turns(tmp_path, format_srt(*cues, "[Ann] Yes.", "[Ann] Good."))
    assert [turn.speaker for turn in turns[:4]] == ["Ann", label if is_name else "Ann"] * 2


@pytest.mark.parametrize("unprefixed_cues", [[], KETTLE_TEXTS])
@pytest.mark.parametrize("row", ["Warning: The floor is wet.", "WARNING: WET FLOOR", "Spoiler: it is wet."])
def test_heading_that_occurs_once_is_not_a_speaker(tmp_path, row, unprefixed_cues):
    turns = read_turns(
        tmp_path, format_srt("Ann: One.", *unprefixed_cues, "Bo: Two.", "Ann: Three.", row, "Cy: Four.")
    )
    assert describe_turns(turns[-3:]) == ["Ann|Three.", f"unknown|{row}", "Cy|Four."]
