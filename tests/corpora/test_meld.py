"""The MELD reader."""

import csv

import pytest
from pandas.testing import assert_frame_equal

from pipeline.corpora.summary import summarize_corpus
from pipeline.errors import UserError
from tests.support.corpus_files import (
    TABLE_FIXTURES,
    create_meld_row,
    create_task_labels,
    prepare_corpus,
    write_clip,
    write_csv,
    write_file,
    write_meld,
)

CLIP_DIRECTORIES = ("train_splits", "dev_splits_complete", "output_repeated_splits_test")


def test_mojibake_of_the_early_release_is_repaired(tmp_path):
    current = "It’s “fine”—really… don't"
    early = current.encode("cp1252").decode("latin1").replace(" ", "\xa0", 1)
    write_meld(tmp_path, train=[create_meld_row(0, 0, early), create_meld_row(0, 1, current)])
    assert list(prepare_corpus("meld", tmp_path, media=False)[0]["text"][:2]) == [current, current]


def test_ids_include_the_split_and_turns_are_ordered_by_number(tmp_path):
    rows = [
        create_meld_row(0, 10, start="0:00:01,0"),
        create_meld_row(1, 0),
        create_meld_row(0, 9),
        create_meld_row(0, 2),
    ]
    write_meld(tmp_path, train=rows)
    utterances = prepare_corpus("meld", tmp_path, media=False)[0]
    assert " ".join(utterances["id"]) == (
        "train/dia0_utt2 train/dia0_utt9 train/dia0_utt10 train/dia1_utt0 dev/dia0_utt0 test/dia0_utt0"
    )
    assert utterances["dialogue"].nunique() == 4


def test_clips_are_located_at_any_depth_and_unlisted_files_ignored(tmp_path):
    write_meld(tmp_path / "MELD.Raw", train=[create_meld_row(0, 0), create_meld_row(0, 1)])
    directories = [CLIP_DIRECTORIES[0], f"MELD.Raw/dev/{CLIP_DIRECTORIES[1]}", f"a/b/c/{CLIP_DIRECTORIES[2]}"]
    for directory in directories:
        for name in ("dia0_utt0.mp4", "._dia0_utt1.mp4", "dia7_utt7.mp4"):
            write_file(tmp_path / directory / name, "clip")
    utterances, annotations, corpus = prepare_corpus("meld", tmp_path)
    existing_paths = utterances["video"][utterances["video_fingerprint"] != ""]
    assert len(utterances) == 4 and list(existing_paths) == [
        f"{directory}/dia0_utt0.mp4" for directory in directories
    ]
    assert "No audio, file not found: 1 (train/dia0_utt1)" in summarize_corpus(
        corpus, utterances, annotations
    )


@pytest.mark.parametrize("prefix", ["", "final_videos_test"])
def test_duplicate_clip_with_the_nearest_duration_is_selected(tmp_path, prefix):
    write_meld(tmp_path)
    for directory in CLIP_DIRECTORIES[:2]:
        write_file(tmp_path / directory / "dia0_utt0.mp4", "clip")
    for clip_prefix in ("", "final_videos_test"):
        write_clip(
            tmp_path / CLIP_DIRECTORIES[2] / f"{clip_prefix}dia0_utt0.mp4",
            1.1 if clip_prefix == prefix else 0.3,
        )
    utterances, _, corpus = prepare_corpus("meld", tmp_path)
    assert utterances["audio"].iloc[-1] == f"{CLIP_DIRECTORIES[2]}/{prefix}dia0_utt0.mp4"
    assert f"using {prefix}dia0_utt0.mp4" in corpus.notes[0] and "1.00 s" in corpus.notes[0]


@pytest.mark.parametrize("suffix", ["", "_dya"])
def test_dyadic_tables_get_their_clips_by_the_old_ids(tmp_path, suffix):
    for split, directory in zip(("train", "dev", "test"), CLIP_DIRECTORIES, strict=True):
        write_file(
            tmp_path / f"{split}_sent_emo{suffix}.csv", (TABLE_FIXTURES / "meld-dyadic.csv").read_bytes()
        )
        for name in ("dia0_utt2", "dia1_utt0"):
            write_file(tmp_path / directory / f"{name}.mp4", name)
    clips = prepare_corpus("meld", tmp_path)[0].set_index("id")["video"]
    assert clips["train/dia1_utt0"] == "train_splits/dia0_utt2.mp4"
    assert clips["dev/dia1_utt1"] == "dev_splits_complete/dia0_utt3.mp4"


def test_plain_tables_take_precedence_over_dyadic_ones(tmp_path):
    write_meld(tmp_path / "MELD")
    write_file(
        tmp_path / "MELD_Dyadic/train_sent_emo_dya.csv", (TABLE_FIXTURES / "meld-dyadic.csv").read_bytes()
    )
    assert len(prepare_corpus("meld", tmp_path, media=False)[0]) == 3


def test_official_splits_are_kept_although_they_separate_copies(tmp_path):
    rows = [create_meld_row(text=" ".join(f"word{index}" for index in range(30)))]
    write_meld(tmp_path, train=rows, test=rows)
    annotations = prepare_corpus("meld", tmp_path, media=False)[1]
    assert annotations["copy_group"].nunique() == 2
    assert list(create_task_labels(annotations, "meld-emotion")["split"]) == ["train", "dev", "test"]


def test_invalid_release_error_names_the_cause(tmp_path):
    with pytest.raises(UserError, match=r"holds no train_sent_emo\.csv"):
        prepare_corpus("meld", tmp_path)
    write_meld(tmp_path)
    with pytest.raises(UserError, match=r"(?s)1 of 1 train clips were not found.*-text recipe"):
        prepare_corpus("meld", tmp_path)
    write_meld(tmp_path, dev=[create_meld_row(), create_meld_row()])
    with pytest.raises(UserError, match="'dev/dia0_utt0' is used twice"):
        prepare_corpus("meld", tmp_path, media=False)


def test_real_text_has_the_official_counts(real_data):
    _, annotations, corpus = prepare_corpus("meld", real_data / "meld-text", media=False)
    assert {**annotations["split"].value_counts(), **annotations["label"].value_counts()} == corpus.official
    for task, class_count in (("meld-emotion", 7), ("meld-sentiment", 3)):
        labels = create_task_labels(annotations, task)
        assert labels["split"].value_counts().to_dict() == {"train": 9989, "test": 2610, "dev": 1109}
        assert labels["scored"].all() and labels["labels"].explode().nunique() == class_count


def test_real_early_release_matches_the_current_text(real_data):
    early, current = (
        prepare_corpus("meld", real_data / name, media=False)[0] for name in ("meld-clips", "meld-text")
    )
    assert "\x92" in (real_data / "meld-clips/train_sent_emo.csv").read_text()
    names = "train/" + early["id"].str.split("/").str[1]  # The clips are training dialogues, with new splits.
    assert len(early) == 152 and list(early["text"]) == list(current.set_index("id")["text"][names])


def test_real_tables_survive_a_spreadsheet_export(real_data, tmp_path):
    for path in (real_data / "meld-clips").glob("*.csv"):
        header, *rows = csv.reader(path.read_text().split("\n"))
        rows = [["MELD"], [], [name.upper() for name in header], *rows[::-1]]
        write_csv(tmp_path / path.name, rows, "utf-8-sig", delimiter=";")
    actual, expected = (
        prepare_corpus("meld", root, media=False)[:2] for root in (tmp_path, real_data / "meld-clips")
    )
    for tables in zip(actual, expected, strict=True):
        assert_frame_equal(*(table.drop(columns="source", errors="ignore") for table in tables))
