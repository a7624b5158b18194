"""Column names, one table per split, and the order of turns."""

import csv
import random
import shutil

import pytest

from pipeline.corpora.table import Columns, Settings, read_table_file
from pipeline.errors import UserError
from pipeline.settings import parse_settings
from tests.conftest import ROOT
from tests.support.corpus_files import (
    TABLE_FIXTURES,
    create_task_labels,
    prepare_corpus,
    prepare_fixture,
    prepare_rows,
    write_csv,
    write_file,
)

EMORY_HEADER = "Utterance,Speaker,Emotion,Scene_ID,Utterance_ID,Season,Episode,Start_Time,End_Time"
EMORY_ROWS = [
    [f"Line {turn}", f"['{speaker}']", "Mad", 1, turn, 1, episode, f"00:0{3 - episode}:0{turn}.100", ""]
    for episode in (1, 2)
    for turn, speaker in enumerate(("Ida", "Max"), 1)
]
EMORY_COLUMNS = Columns(dialogue=("Season", "Episode", "Scene_ID"))


def count_splits(annotations):
    return [int((annotations["split"] == split).sum()) for split in ("train", "dev", "test")]


@pytest.mark.parametrize("dialogue", ["Call ID", ["call_id"]])
def test_settings_name_the_columns(tmp_path, dialogue):
    columns = {"dialogue": dialogue, "speaker": "Who", "text": "Said", "label": "Mood", "split": "Fold"}
    settings = parse_settings(Settings, {"format": "table", "root": "", "columns": columns}, "corpus")
    rows = [["c", "Ida", "Hi", "Joy", "val", "other", "other"]]
    utterances, annotations, _ = prepare_rows(
        tmp_path, "Call ID,Who,Said,Mood,Fold,text,label", rows, columns=settings.columns
    )
    assert list(utterances.loc[0, ["dialogue", "speaker", "text"]]) == ["c", "Ida", "Hi"]
    assert list(annotations.loc[0, ["label", "split"]]) == ["joy", "dev"]


def test_column_named_id_may_hold_the_dialogue(tmp_path):
    rows = [["c", "A", "Hi"], ["c", "B", "Ho"]]
    utterances = prepare_rows(tmp_path, "id,speaker,text", rows, columns=Columns(dialogue="id"))[0]
    assert list(utterances["id"]) == ["c_0", "c_1"]


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        (
            "dialogue,speaker,text",
            Columns(label="Mood"),
            r"corpus\.columns\.label is 'Mood'.*dialogue, speaker",
        ),
        ("dialogue,speaker,text", Columns(text="Said"), r"no column named said.*corpus\.columns"),
        ("dialogue,speaker,utterance", Columns(), "utterance holds numbers, not text"),
    ],
)
def test_missing_column_is_refused(tmp_path, header, columns, message):
    with pytest.raises(UserError, match=message):
        prepare_rows(tmp_path, header, [["d", "A", 1]], columns=columns)


def test_compound_key_separates_scenes_in_training_and_prediction(tmp_path):
    utterances = prepare_rows(tmp_path, EMORY_HEADER, EMORY_ROWS, columns=EMORY_COLUMNS)[0]
    turns = read_table_file(tmp_path / "t.csv", EMORY_COLUMNS).turns
    assert list(utterances["dialogue"]) == [turn.dialogue for turn in turns] == ["1/1/1"] * 2 + ["1/2/1"] * 2


@pytest.mark.parametrize(("start", "quantity"), [(None, "turn numbers"), ("Start_Time", "times")])
def test_incomplete_key_is_refused_with_the_missing_column(tmp_path, start, quantity):
    with pytest.raises(UserError, match=rf"row 4: .*restarting {quantity}.*\[episode, scene_id\]"):
        prepare_rows(tmp_path, EMORY_HEADER, EMORY_ROWS, columns=Columns(dialogue="Scene_ID", start=start))


def test_recurring_scene_numbers_need_a_compound_key():
    with pytest.raises(
        UserError, match="row 14: dialogue '1', which starts in row 2, recurs with restarting"
    ):
        prepare_fixture("scene-restarts.csv")
    columns = Columns(dialogue=("season", "episode", "dialogue"))
    assert list(prepare_fixture("scene-restarts.csv", columns=columns)[0].value_counts("dialogue")) == [4] * 6


def test_prediction_needs_neither_the_label_column_nor_the_training_names(tmp_path):
    columns = Columns(text="Said", label="Mood", start="From")
    corpus = read_table_file(write_file(tmp_path / "a.csv", "dialogue,speaker,said,start\nd,A,Hi,2"), columns)
    assert corpus.turns[0].audio.start == 2 and corpus.notes[0] == "No column named From for the start"
    corpus = read_table_file(write_file(tmp_path / "b.csv", "dialogue,speaker,text\nd,A,Ho"), columns)
    assert corpus.turns[0].text == "Ho" and "default column names" in corpus.notes[0]
    with pytest.raises(UserError, match="no column named said"):
        read_table_file(write_file(tmp_path / "c.csv", "dialogue,speaker,words\nd,A,Ho"), columns)


def test_split_column_is_detected_by_its_content(tmp_path):
    assert count_splits(prepare_fixture("split-named-mode.csv")[1]) == [8, 2, 4]
    assert count_splits(prepare_fixture("split-named-mode.csv", columns=Columns(split="none"))[1]) == [0] * 3
    rows = [["a", "A", "Hi", "train", "test"], ["b", "A", "Hi", "holdout", "train"]]
    with pytest.raises(UserError, match="row 3: the set is 'holdout'"):
        prepare_rows(tmp_path, "dialogue,speaker,text,set", [row[:4] for row in rows])
    with pytest.raises(UserError, match=r"row 3: .* two splits.* set corpus\.columns\.split to none"):
        prepare_rows(
            tmp_path, "dialogue,speaker,text,phase", [["a", "A", "Hi", split] for split in ("train", "test")]
        )
    with pytest.raises(UserError, match="fold1 and fold2 each hold split names"):
        prepare_rows(tmp_path, "dialogue,speaker,text,fold1,fold2", rows)


@pytest.mark.parametrize("pattern", ["{}.csv", "test_corpus/emory_{}_final.csv", "{}/data.csv"])
def test_one_table_per_split(tmp_path, pattern):
    for path in (TABLE_FIXTURES / "one-file-per-split").iterdir():
        write_file(tmp_path / pattern.format(path.stem), path.read_bytes())
    annotations = prepare_corpus("table", tmp_path)[1]
    assert count_splits(annotations) == [6, 2, 2]
    assert " ".join(annotations["dialogue"].unique()) == "train/0 train/1 train/2 dev/0 test/0"


@pytest.mark.parametrize(
    ("column", "train_row", "test_row"),
    [("notes", "call7,A,Hi,", "call7,B,Ho,"), ("turn", "0,A,Hi,0", "0,B,Ho,1")],
)
def test_dialogue_divided_between_split_files_is_refused(tmp_path, column, train_row, test_row):
    for split, row in (("train", train_row), ("test", test_row)):
        write_file(tmp_path / f"{split}.csv", f"dialogue,speaker,text,{column}\n{row}")
    with pytest.raises(UserError, match=r"lies in two splits: train \(.*train\.csv.*test\.csv"):
        prepare_corpus("table", tmp_path)


def write_split_files(directory, header, **rows_by_split):
    for split, rows in rows_by_split.items():
        write_csv(directory / f"{split}.csv", [header.split(","), *rows])


def create_rows(dialogue_count, turn_count, text):
    """Return rows whose last cell is a number that a turn shares with its reply."""
    return [
        [dialogue, "AB"[turn % 2], f"{text} {dialogue} {turn}", turn // 2]
        for dialogue in range(dialogue_count)
        for turn in range(turn_count)
    ]


@pytest.mark.parametrize("last_column", ["notes", "turn"])
@pytest.mark.parametrize("test_fraction", [0.1, 0.2, 0.5])
@pytest.mark.parametrize(("dialogue_count", "turn_count"), [(5, 30), (40, 12), (200, 6)])
def test_rows_sampled_into_split_files_are_refused(
    tmp_path, dialogue_count, turn_count, test_fraction, last_column
):
    rows = create_rows(dialogue_count, turn_count, "Line")
    random.Random(0).shuffle(rows)
    test_count = round(test_fraction * len(rows))
    train_rows, test_rows = (
        sorted(split_rows, key=lambda row: (row[0], row[3]))
        for split_rows in (rows[test_count:], rows[:test_count])
    )
    write_split_files(tmp_path, f"dialogue,speaker,text,{last_column}", train=train_rows, test=test_rows)
    with pytest.raises(UserError, match="lies in two splits"):
        prepare_corpus("table", tmp_path)


@pytest.mark.parametrize("last_column", ["notes", "turn"])
def test_separately_numbered_split_files_are_accepted(tmp_path, last_column):
    train, dev, test = create_rows(20, 8, "One"), create_rows(5, 6, "Two"), create_rows(5, 9, "Three")
    write_split_files(tmp_path, f"dialogue,speaker,text,{last_column}", train=train, dev=dev, test=test)
    assert count_splits(prepare_corpus("table", tmp_path)[1]) == [160, 30, 45]


def test_turn_numbers_show_a_restart_although_rows_were_filtered_out(tmp_path):
    train, test = (
        [[index, "A", "Hi", turn] for index in range(4) for turn in turns] for turns in ((0, 2), (1, 2))
    )
    write_split_files(tmp_path, "dialogue,speaker,text,turn", train=train, test=test)
    assert count_splits(prepare_corpus("table", tmp_path)[1]) == [8, 0, 8]


def test_topic_named_train_is_not_a_split(tmp_path):
    rows = [[number, "A", "Hi", topic] for number, topic in enumerate(["train", "train", "hotel", "taxi"])]
    assert count_splits(prepare_rows(tmp_path, "dialogue,speaker,text,domain", rows)[1]) == [0, 0, 0]


@pytest.mark.parametrize("numbers", [[0, 1, 0, 1, 2], [0, 1, 0, 1, 0], [0, 0, 1, 1, 0]])
def test_turn_numbers_of_each_speaker_are_not_a_restart(tmp_path, numbers):
    rows = [["d", speaker, "Hi", number] for speaker, number in zip("AABBA", numbers, strict=True)]
    assert len(prepare_rows(tmp_path, "dialogue,speaker,text,turn", rows)[0]) == 5


def test_rows_sorted_by_an_unused_column_are_not_a_restart(tmp_path):
    rows = [
        ["d", "AB"[index % 2], index, index, index + 1, rater]
        for rater, starts in (("x", (0, 1, 4)), ("y", (2, 3, 5)))
        for index in starts
    ]
    utterances = prepare_rows(tmp_path, "dialogue,speaker,text,start,end,rater", rows)[0]
    assert "".join(utterances["text"]) == "012345"


@pytest.mark.parametrize("columns", [Columns(), Columns(media="none")])
def test_per_speaker_tracks_share_a_timeline(tmp_path, columns):
    shutil.copy(TABLE_FIXTURES / "own-microphones.csv", tmp_path)
    write_file(tmp_path / "Baker.wav", "audio")
    utterances = prepare_corpus("table", tmp_path, columns=columns)[0]
    assert list(utterances["audio_start"]) == [0, 2.1, 3.9, 6.5, 8.5, 10.4]
    assert list(utterances["audio"]) == ["Baker.wav", "Customer.wav"] * 3


@pytest.mark.parametrize("order", ["speaker", "label", "text", *range(5)])
def test_sorted_or_shuffled_rows_are_not_a_restart(tmp_path, order):
    header, *rows = csv.reader((ROOT / "demo/utterances.csv").read_text().splitlines())
    if isinstance(order, str):
        reordered = sorted(rows, key=lambda row: row[header.index(order)])
    else:
        reordered = random.Random(order).sample(rows, len(rows))
    utterances = prepare_rows(tmp_path, ",".join(header), reordered, media=False)[0]
    expected = [row[2] for row in sorted(rows, key=lambda row: row[0])]
    assert list(utterances.sort_values("dialogue", kind="stable")["text"]) == expected


def test_dialogue_listed_twice_in_consecutive_rows_is_refused(tmp_path):
    rows = [["d", speaker, "Hi", start, start + 1] for start, speaker in enumerate("ABAB")]
    with pytest.raises(UserError, match=r"row 6: .* restarting times"):
        prepare_rows(tmp_path, "dialogue,speaker,text,start,end", rows * 2)


@pytest.mark.parametrize("columns", [Columns(), Columns(start="StartTime", end="EndTime")])
def test_table_reader_accepts_unedited_meld_tables(real_data, columns):
    utterances, annotations, _ = prepare_corpus("table", real_data / "meld-text", columns=columns)
    assert count_splits(create_task_labels(annotations, "table")) == [9989, 1109, 2610]
    assert utterances["dialogue"].nunique() == 1038 + 114 + 280
