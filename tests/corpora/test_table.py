"""The reader for a user's own table."""

import csv
import datetime
import random

import openpyxl
import pytest
from pandas.testing import assert_frame_equal

from pipeline.corpora.corpus import MAX_CHARACTERS, MAX_TURNS
from pipeline.errors import UserError
from tests.conftest import ROOT
from tests.support.corpus_files import create_task_labels, prepare_corpus, write_csv, write_file

DEMO_ROWS = list(csv.reader((ROOT / "demo/utterances.csv").read_text().splitlines()))
HEADER = "dialogue,speaker,text"


def format_demo_times(format_time):
    return [
        DEMO_ROWS[0],
        *([*row[:-2], *(format_time(float(time)) for time in row[-2:])] for row in DEMO_ROWS[1:]),
    ]


def write_xlsx(path, rows):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the study"])
    worksheet = workbook.create_sheet("data")
    for row in rows:
        worksheet.append(row)
    workbook.save(path)


def prepare_text(tmp_path, text, **settings):
    write_file(tmp_path / "t.csv", text)
    return prepare_corpus("table", tmp_path, **settings)


FILE_VARIANTS = {
    "semicolons and decimal commas": (
        format_demo_times(lambda seconds: str(seconds).replace(".", ",")),
        {"delimiter": ";"},
    ),
    "tabs in UTF-16": (DEMO_ROWS, {"delimiter": "\t", "encoding": "utf-16"}),
    "BOM and all quoted": (DEMO_ROWS, {"encoding": "utf-8-sig", "quoting": csv.QUOTE_ALL}),
    "CR line endings": (DEMO_ROWS, {"lineterminator": "\r"}),
    "title and empty rows": (
        [["My study, 2nd try"], [], DEMO_ROWS[0], [""] * 8, *DEMO_ROWS[1:], [], [""] * 8],
        {},
    ),
    "header repeated": ([*DEMO_ROWS[:7], DEMO_ROWS[0], *DEMO_ROWS[7:]], {}),
    "letter case": (
        [
            [f" {name.title()} " for name in DEMO_ROWS[0]],
            *([*row[:3], row[3].upper(), row[4].title(), *row[5:]] for row in DEMO_ROWS[1:]),
        ],
        {},
    ),
    "columns reversed, and empty ones": ([[*row[::-1], "", ""] for row in DEMO_ROWS], {}),
    "clock times": (format_demo_times(lambda seconds: f"0:00:{seconds:06.3f}".replace(".", ",")), {}),
    "Windows paths": (
        [[*row[:5], row[5].replace("media/", ".\\Media\\"), *row[6:]] for row in DEMO_ROWS],
        {},
    ),
    "dialogues interleaved by time": (
        [DEMO_ROWS[0], *sorted(DEMO_ROWS[1:], key=lambda row: float(row[6]))],
        {},
    ),
    "xlsx with numbers": (format_demo_times(float), None),
    "xlsx with durations": (format_demo_times(lambda seconds: datetime.timedelta(seconds=seconds)), None),
    "xlsx with times": (
        format_demo_times(lambda seconds: datetime.time(0, 0, int(seconds), round(seconds % 1 * 1e6))),
        None,
    ),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_gives_the_same_tables_as_the_demo(tmp_path, variant):
    rows, dialect = FILE_VARIANTS[variant]
    for clip in (ROOT / "demo/media").iterdir():
        write_file(tmp_path / "media" / clip.name, clip.read_bytes())
    write_file(tmp_path / "README.txt", "About this corpus")
    write_file(tmp_path / "~$t.xlsx", "Excel's lock file")
    if dialect is None:
        write_xlsx(tmp_path / "t.xlsx", rows)
    else:
        write_csv(tmp_path / "t.csv", rows, **dialect)
    for actual, expected in zip(
        prepare_corpus("table", tmp_path)[:2], prepare_corpus("table", ROOT / "demo")[:2], strict=True
    ):
        assert_frame_equal(*(table.drop(columns="source", errors="ignore") for table in (actual, expected)))


@pytest.mark.parametrize("seed", range(30))
def test_texts_and_ids_undergo_no_type_inference(tmp_path, seed):
    rng = random.Random(seed)
    special_texts = [
        "NA",
        "None",
        "null",
        "nan",
        "007",
        "1e5",
        "1.0",
        "-x",
        "TRUE",
        "=1+1",
        "1/2",
        "é😀",
        "#N/A",
        "<b>",
    ]
    separators = [" ", ", ", "; ", '"', "\n", "'", " | "]
    rows = [
        [
            name,
            rng.choice(special_texts),
            rng.choice(separators).join(rng.choices(special_texts, k=rng.randint(1, 2))),
        ]
        for name in rng.sample(special_texts, 8)
    ]
    write_csv(tmp_path / "t.csv", [HEADER.split(","), *rows], delimiter=rng.choice(",;\t"))
    assert prepare_corpus("table", tmp_path)[0][["dialogue", "speaker", "text"]].to_numpy().tolist() == rows


def test_text_is_unicode_normalized(tmp_path):
    assert list(prepare_text(tmp_path, f"{HEADER}\nd,A,A cafe\u0301\xa0here")[0]["text"]) == [
        "A caf\xe9 here"
    ]


def test_typed_xlsx_cells_are_read_as_displayed(tmp_path):
    write_xlsx(tmp_path / "t.xlsx", [HEADER.split(","), [7, 1.0, True], [7, 2, 1.5]])
    workbook = openpyxl.load_workbook(tmp_path / "t.xlsx")
    workbook["data"]["A3"].number_format = "000"
    workbook.save(tmp_path / "t.xlsx")
    actual = prepare_corpus("table", tmp_path)[0][["dialogue", "speaker", "text"]].to_numpy().tolist()
    assert actual == [["7", "1", "TRUE"], ["007", "2", "1.5"]]


def test_date_cell_in_the_text_column_is_refused(tmp_path):
    write_xlsx(tmp_path / "t.xlsx", [HEADER.split(","), ["d", "A", datetime.date(2020, 3, 1)]])
    with pytest.raises(UserError, match="row 2: the spreadsheet turned the text into a date"):
        prepare_corpus("table", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named dialogue, speaker, text"),
        ("dialogue,who,text\nd,A,Hi", "no column named speaker.*has: dialogue, who, text"),
        (HEADER, "no utterances"),
        (f"{HEADER},text\nd,A,Hi,Ho", "two columns named text"),
        (f"{HEADER}\nd,A,Hi\n\n,B,Ho", "row 4: the dialogue is empty"),
        (f"{HEADER}\nd,A,Hi, you", "row 2: it has 4 cells"),
        (f"{HEADER},label,split\nd,A,Hi,sad,train\nd,A,Hi, you,sad", "row 3: the label 'you' may be"),
        (f'{HEADER}\nd,A,"Hi\nd,B,Ho', "row 2: a quote is not closed"),
        (f'{HEADER}\nd,A,"Hi\nd,B,Ho"', "row 2: a quote is not closed"),
        (f"{HEADER}\nd,A,#NAME?", "row 2: the spreadsheet turned the text into #NAME"),
        (f"{HEADER}\nd,A,Hi\nd,B,café".encode("cp1252"), "line 3: the file is not UTF-8"),
        (f"{HEADER},split\nd,A,Hi,train\ne,A,Hi,", "row 3: the split is ''"),
        (
            f"{HEADER},split\nd,A,Hi,train\nd,B,Ho,test",
            "'d' lies in two splits: train .*row 2.* test .*row 3",
        ),
        (f"{HEADER},id\nd,A,Hi,u1\ne,B,Ho,u1", "'u1' is used twice: .*row 2 .*row 3"),
        (f"{HEADER},start\nd,A,Hi,soon", "row 2: the start is 'soon'"),
        (f"{HEADER},start\nd,A,Hi,inf", "row 2: the start is 'inf'"),
        (f'{HEADER},start\nd,A,Hi,"1,234"', "row 2: the start '1,234' may be 1234 or a fraction"),
        (f"{HEADER},start,end\nd,A,Hi,5,2", "row 2: the span from 5 s to 2 s"),
        (f"{HEADER},media\nd,A,Hi,a.mp4\nd,B,Ho,a.mp4", "row 2: 2 rows share a.mp4"),
        (f"{HEADER},media\nd,A,Hi,../a.mp4", "row 2: ../a.mp4 is outside the corpus"),
        (f"{HEADER},media,split\nd,A,Hi,a.mp4,dev", r"1 of 1 dev clips were not found \(first: a.mp4"),
        (f"{HEADER}\nd,A,{'x' * (MAX_CHARACTERS + 1)}", "row 2: the text has 20,001 characters"),
        (HEADER + "\nd,A,Hi" * (MAX_TURNS + 1), "4,001 turns, and the limit is 4,000"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_invalid_table_error_names_the_row_and_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        prepare_text(tmp_path, text)


@pytest.mark.parametrize(
    ("cells", "expected_seconds"),
    [
        (["1,234", "0,5"], 1.234),
        (["1,234", "0.5"], None),
        (["1.234", "0,5"], None),
        (["1,234.5"], 1234.5),
        (["1.234,5"], 1234.5),
        (["1 234,5"], 1234.5),
        (["1:02"], 62),
        (["1:01:01,82"], 3661.82),
    ],
)
def test_decimal_mark_is_inferred_from_the_table(tmp_path, cells, expected_seconds):
    text = HEADER + ",start" + "".join(f'\nd{row},A,Hi,"{cell}"' for row, cell in enumerate(cells))
    if expected_seconds is None:
        with pytest.raises(UserError, match="or a fraction"):
            prepare_text(tmp_path, text)
    else:
        assert prepare_text(tmp_path, text)[2].turns[0].audio.start == expected_seconds


def test_times_order_turns_only_within_one_recording(tmp_path):
    rows = "d,A,late,a,5,6\nd,B,early,a,1,2\ne,A,first,b,5,6\ne,B,second,c,1,2"
    utterances = prepare_text(tmp_path, f"{HEADER},media,start,end\n{rows}")[0]
    assert list(utterances["text"]) == ["early", "late", "first", "second"]


def test_media_paths_are_resolved_and_fingerprinted_by_content(tmp_path):
    for name, content in {"a.wav": "one", "b.mp4": "one", "c.mp4": "two"}.items():
        write_file(tmp_path / name, content)
    rows = f"d,A,Hi,a.wav,{tmp_path}/b.mp4\nd,B,Ho,NA,c.mp4\nd,A,Hm,gone.wav,"
    utterances = prepare_text(tmp_path, f"{HEADER},audio,video\n{rows}")[0]
    assert list(utterances["video"]) == ["b.mp4", "c.mp4", ""]
    assert list(utterances["audio_fingerprint"]) == [utterances["video_fingerprint"][0], "", ""]
    assert utterances["video_fingerprint"].nunique() == 3


def test_two_tables_require_the_file_setting(tmp_path):
    write_file(tmp_path / "other.csv", f"{HEADER}\nd,A,Other")
    with pytest.raises(UserError, match=r"both other\.csv and t\.csv.*corpus\.file"):
        prepare_text(tmp_path, f"{HEADER}\nd,A,Hi")
    assert list(prepare_corpus("table", tmp_path, file="t.csv")[0]["text"]) == ["Hi"]


def test_symlinked_subdirectory_is_refused(tmp_path):
    (tmp_path / "media").symlink_to(ROOT / "demo/media")
    with pytest.raises(UserError, match="media is a link to a directory"):
        prepare_text(tmp_path, f"{HEADER}\nd,A,Hi")


def create_table_text(dialogue_count):
    return f"{HEADER},label" + "".join(
        f"\nd{index},A,Hi,{label}" for index in range(dialogue_count) for label in ("x", "y", "")
    )


def test_generated_splits_are_by_dialogue_and_stable(tmp_path):
    def generate_splits(dialogue_count, **settings):
        annotations = prepare_text(tmp_path, create_table_text(dialogue_count))[1]
        by_dialogue = create_task_labels(annotations, "table", **settings).groupby(annotations["dialogue"])[
            "split"
        ]
        assert (by_dialogue.nunique() == 1).all()
        return by_dialogue.first()

    initial_splits = generate_splits(100)
    assert initial_splits.value_counts().to_dict() == {"train": 70, "test": 20, "dev": 10}
    assert (generate_splits(110)[initial_splits.index] == initial_splits).mean() > 0.95
    assert (generate_splits(100, split_seed=1) == initial_splits).mean() < 0.8
    with pytest.raises(UserError, match="split has no labeled utterance"):
        generate_splits(2)


def test_unlabeled_turns_are_unscored_context(tmp_path):
    labels = create_task_labels(prepare_text(tmp_path, create_table_text(5))[1], "table")
    assert list(labels["labels"][:3]) == [["x"], ["y"], []]
    assert list(labels["scored"]) == [True, True, False] * 5


def test_na_label_requires_explicit_classes(tmp_path):
    annotations = prepare_text(tmp_path, create_table_text(5) + "\nd0,A,Hi,NA")[1]
    with pytest.raises(UserError, match="'na' of utterance d0_3 may be a class"):
        create_task_labels(annotations, "table")
    assert create_task_labels(annotations, "table", classes=("X", "y"))["scored"].sum() == 10
    with pytest.raises(UserError, match=r"task\.classes has 'z'"):
        create_task_labels(annotations, "table", classes=("x", "z"))


def test_label_column_takes_precedence_over_emotion_column(tmp_path):
    write_file(tmp_path / "t.csv", f"{HEADER},Emotion\nd,A,Hi,Joy")
    assert list(prepare_corpus("table", tmp_path)[1]["label"]) == ["joy"]
    write_file(tmp_path / "t.csv", f"{HEADER},Emotion,Label\nd,A,Hi,Joy,positive")
    assert list(prepare_corpus("table", tmp_path)[1]["label"]) == ["positive"]
