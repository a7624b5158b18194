"""Parsing of quotes, times and labels in the table formats of other tools."""

import datetime
import random
import tracemalloc

import openpyxl
import pytest

from pipeline.corpora.table import Columns, read_table_file
from pipeline.errors import UserError
from pipeline.parsing.timestamps import parse_timestamp
from pipeline.tasks.definitions import TaskSettings, create_labels
from tests.support.corpus_files import TABLE_FIXTURES, prepare_fixture, prepare_rows, write_file

HEADER = "dialogue,speaker,text"


def read_turns(path, **columns):
    return read_table_file(path, Columns(**columns)).turns


@pytest.mark.parametrize(
    "content",
    [
        (TABLE_FIXTURES / "unquoted-comma.csv").read_text(),
        f"{HEADER},label,notes\nd,A,Well,hello,happy\nd,B,Hi,happy",
        f"{HEADER},label,notes\nd,A,Well, hello,sad,\nd,B,Hi,happy,",
        f"{HEADER},notes\nd,A,Well, hello\nd,B,Hi",
    ],
)
def test_unquoted_comma_is_refused(tmp_path, content):
    with pytest.raises(UserError, match=r"row 2: it has (5 .* 4|6 .* 5|4 .* 3)\. Put quotes"):
        read_turns(write_file(tmp_path / "t.csv", content))


@pytest.mark.parametrize("delimiter", [",", ", "])
def test_omitted_trailing_cells_are_accepted(tmp_path, delimiter):
    content = f"{HEADER},label,notes\nd,A,Well,sad,check\nd,B,Hi,happy\nd,A,Ho,happy\nd,B,Hm"
    turns = read_turns(write_file(tmp_path / "t.csv", content.replace(",", delimiter)))
    assert [turn.annotations["label"] for turn in turns] == ["sad", "happy", "happy", ""]


def test_text_overflow_into_an_empty_label_is_refused(tmp_path):
    rows = "\nd,B,Hi,sad\nd,B,Ho, sad"
    assert len(read_turns(write_file(tmp_path / "t.csv", f"{HEADER},label{rows}"))) == 2
    with pytest.raises(UserError, match="row 2: the label 'hello' may be the end of the text"):
        read_turns(write_file(tmp_path / "t.csv", f"{HEADER},label\nd,A,Well, hello{rows}"))


def test_padded_table_with_few_labels_is_accepted(tmp_path):
    path = write_file(tmp_path / "t.csv", f"{HEADER},label\nd, A, Hi\nd, B, Ho\nd, A, Yes, joy")
    assert [turn.annotations["label"] for turn in read_turns(path)] == ["", "", "joy"]


def test_quoted_tsv_cell_may_hold_a_tab_and_a_line_break(tmp_path):
    path = write_file(tmp_path / "t.tsv", 'dialogue\tspeaker\ttext\nd\tA\t"a\tb\nc"')
    assert [turn.text for turn in read_turns(path)] == ["a\tb\nc"]


def test_bare_quotes_in_tsv_are_text(tmp_path):
    assert read_turns(TABLE_FIXTURES / "bare-quotes.tsv")[0].text == '"Back in a minute", he said.'
    path = write_file(tmp_path / "t.tsv", 'dialogue\tspeaker\ttext\nd\tA\t"Back in\nd\tA\ta minute"\n')
    assert [turn.text for turn in read_turns(path)] == ['"Back in', 'a minute"']


def test_milliseconds_after_a_colon():
    assert list(prepare_fixture("colon-milliseconds.csv")[0]["audio_start"]) == [0.12, 2.12, 4.12, 6.12]


@pytest.mark.parametrize(
    "template",
    [
        "{h}:{m:02}:{s:02}.{ms:03}",
        "[{h:02}:{m:02}:{s:02},{ms:03}]",
        "{h:02}:{m:02}:{s:02}:{ms:03}",
        "#{h:02}:{m:02}:{s:02}-{ms:03}#",
        "{h:02}.{m:02}.{s:02}.{ms:03}",
        "0 days {h:02}:{m:02}:{s:02}.{ms:03}000",
        "{h}h {m}min {s}s {ms}ms",
        "PT{h}H{m}M{s}.{ms:03}S",
    ],
)
def test_timestamps_round_trip(template):
    rng = random.Random(0)
    for _ in range(200):
        hours, minutes, seconds, milliseconds = (rng.randrange(limit) for limit in (3, 60, 60, 1000))
        expected = pytest.approx(3600 * hours + 60 * minutes + seconds + milliseconds / 1000, abs=1e-6)
        assert parse_timestamp(template.format(h=hours, m=minutes, s=seconds, ms=milliseconds)) == expected


@pytest.mark.parametrize("timecode", ["00:00:01:12", "00:00:01;12"])
def test_frame_timecode_is_refused(tmp_path, timecode):
    with pytest.raises(UserError, match=r"row 2: .* may count frames"):
        prepare_rows(tmp_path, f"{HEADER},start", [["d", "A", "Hi", timecode]])


def test_column_name_determines_the_time_unit(tmp_path):
    path = write_file(tmp_path / "t.csv", f"{HEADER},start_ms,End (ms)\nd,A,Hi,1500,2250")
    clip = read_turns(path, start="start_ms", end="End (ms)")[0].audio
    assert (clip.start, clip.end) == (1.5, 2.25)


def test_minutes_and_seconds_in_a_workbook():
    turns = read_turns(TABLE_FIXTURES / "minutes-and-seconds.xlsx")
    assert [(turn.audio.start, turn.audio.end) for turn in turns] == [(0, 2), (2, 4)]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (datetime.timedelta(hours=25, minutes=30), "[h]:mm:ss", [2, 1530]),  # typed as 25:30
        (datetime.time(0, 3), "h:mm:ss", [2, 180]),
        (datetime.time(0, 3, 10), "h:mm", [120, 190]),  # The format hides real seconds.
    ],
)
def test_h_mm_interpretation_depends_on_the_other_time_cells(tmp_path, value, number_format, expected):
    workbook = openpyxl.load_workbook(TABLE_FIXTURES / "minutes-and-seconds.xlsx")
    worksheet = workbook.active
    worksheet["E2"], worksheet["E3"] = datetime.time(0, 2), value
    worksheet["E3"].number_format = number_format
    workbook.save(tmp_path / "t.xlsx")
    assert [
        turn.audio.start for turn in read_turns(tmp_path / "t.xlsx", end="none", media="none")
    ] == expected


def test_formula_without_a_saved_value_is_refused():
    with pytest.raises(UserError, match="row 2: the text is a formula with no saved value"):
        read_turns(TABLE_FIXTURES / "formula-without-value.xlsx")


def test_formatted_empty_cells_allocate_no_memory(tmp_path):
    workbook = openpyxl.load_workbook(TABLE_FIXTURES / "formatted-last-row.xlsx")
    for cell in ("XFD3", "XFD1048576"):
        workbook.active[cell].number_format = "0.00"
    workbook.save(tmp_path / "t.xlsx")
    tracemalloc.start()
    try:
        assert len(read_turns(tmp_path / "t.xlsx")) == 5
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_merged_cells_apply_to_each_row_that_they_span(tmp_path):
    workbook = openpyxl.Workbook()
    worksheet = workbook.active
    rows = [["d", "A", "One", "joy"], [None, "B", "Two"], [], [None, "A", "Three"], ["e", "A", "Four", "sad"]]
    for row in (["dialogue", "speaker", "text", "label"], *rows):
        worksheet.append(row)
    for cell_range in ("A2:A5", "D2:D4"):
        worksheet.merge_cells(cell_range)
    workbook.save(tmp_path / "t.xlsx")
    assert [
        (turn.dialogue, turn.text, turn.annotations["label"]) for turn in read_turns(tmp_path / "t.xlsx")
    ] == [
        ("d", "One", "joy"),
        ("d", "Two", "joy"),
        ("d", "Three", ""),
        ("e", "Four", "sad"),
    ]


def get_classes(annotations, *classes):
    return create_labels(annotations, TaskSettings(name="table", classes=classes))[1]["classes"]


def create_annotations(directory, frequent_labels, *rare_labels):
    labels = [*frequent_labels * 12, *rare_labels]
    return prepare_rows(
        directory, f"{HEADER},label", [[index, "A", "Hi", label] for index, label in enumerate(labels)]
    )[1]


def test_misspelled_label_is_refused_unless_the_classes_are_listed():
    annotations = prepare_fixture("misspelt-label.csv")[1]
    with pytest.raises(UserError, match=r"misspelt-label\.csv, row 7: the label 'faer' .* of 'fear'"):
        get_classes(annotations)
    assert get_classes(annotations, "anger", "fear", "joy") == ["anger", "fear", "joy"]


@pytest.mark.parametrize("variant", ["sda", "sadd", "sad.", "angry", "nuetrall", "very_happy"])
def test_spelling_variants_are_refused(tmp_path, variant):
    with pytest.raises(UserError, match=f"{variant!r} .* a misspelling"):
        get_classes(create_annotations(tmp_path, ["sad", "anger", "neutral", "very happy"], variant))


@pytest.mark.parametrize("variant", ["suprise", "nuetral", "discust"])
def test_repeated_misspelling_is_refused(tmp_path, variant):
    with pytest.raises(UserError, match=f"{variant!r} .* a misspelling"):
        get_classes(create_annotations(tmp_path, ["surprise", "neutral", "disgust"], *[variant] * 3))


@pytest.mark.parametrize(
    ("frequent_labels", "rare_labels"),
    [
        (["sad", "happy"], ["mad", "mad", "mad", "unhappy"]),
        (["level1", "joy"], ["level2", "joy+"]),
        (["content", "amused"], ["contempt", "amazed"] * 3),
        (["hvha", "type a", "caring"], ["hvla", "type b", "daring"] * 3),
        (["0", "1"], ["-1"]),
        (["-1", "0", "1", "2"], ["-2"]),
    ],
)
def test_similar_but_distinct_labels_are_classes(tmp_path, frequent_labels, rare_labels):
    classes = get_classes(create_annotations(tmp_path, frequent_labels, *rare_labels))
    assert classes == sorted({*frequent_labels, *rare_labels})


def test_spellings_of_one_integer_are_one_class(tmp_path):
    annotations = create_annotations(tmp_path, ["0", "1", "1.0", "2.0"])
    assert get_classes(annotations) == get_classes(annotations, 0, "1.0", 2) == ["0", "1", "2.0"]
    assert create_labels(annotations, TaskSettings(name="table"))[0]["scored"].all()


def test_missing_value_codes_need_the_classes_listed(tmp_path):
    annotations = prepare_fixture("minus-one.csv")[1]
    with pytest.raises(UserError, match=r"row 3: the label '-1' .* a missing label.*task\.classes"):
        get_classes(annotations)
    assert get_classes(annotations, 0, 2, 6) == ["0", "2", "6"]
    for labels in (["0", "1", "-100"], ["1", "2", "99"], ["joy", "sad", "-1"]):
        with pytest.raises(UserError, match=f"{labels[-1]!r} .* a missing label"):
            get_classes(create_annotations(tmp_path, labels))
