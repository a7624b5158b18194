"""The CMU-MOSEI reader, and the tasks on its annotations."""

import numpy as np
import pandas as pd
import pytest

from pipeline.corpora.constants import MOSEI_EMOTIONS
from pipeline.errors import UserError
from pipeline.tasks.metrics import compute_class_weighted_f1
from tests.support.corpus_files import (
    MOSEI_FOLDS,
    MOSEI_SEGMENTS,
    create_task_labels,
    prepare_corpus,
    prepare_fixture,
    write_csv,
    write_file,
    write_mosei_release,
)

FOLD_BY_VIDEO = {video: mode for mode, videos in MOSEI_FOLDS.items() for video in videos}
EXPECTED_IDS = [f"{video}_{clip}" for video in sorted(FOLD_BY_VIDEO) for clip in (0, 9, 10)]


def write_mmsa(root):
    rows = [
        [video, clip, "Hi", ratings[0], "Neutral", mode]
        for video, mode in FOLD_BY_VIDEO.items()
        for clip, *_, ratings in MOSEI_SEGMENTS
    ]
    write_csv(root / "label.csv", [["video_id", "clip_id", "text", "label", "annotation", "mode"], *rows])
    for video, clip, *_ in rows:
        write_file(root / f"Raw/{video}/{clip}.mp4", "clip")


def write_flat_table(root, has_mode_column=True):
    header = ["video_id", "segment_id", "start", "end", "sentiment", *MOSEI_EMOTIONS, "text", "mode"]
    rows = [
        [video, *row[:3], *row[3], "Hi", mode]
        for video, mode in {**FOLD_BY_VIDEO, "stray": ""}.items()
        for row in MOSEI_SEGMENTS
    ]
    write_csv(root / "segments.csv", [row if has_mode_column else row[:-1] for row in (header, *rows)])


def write_flat_with_sdk_folds(root):
    write_flat_table(root, has_mode_column=False)
    lists = "".join(f"standard_{name}_fold={ids}\n" for name, ids in MOSEI_FOLDS.items())
    write_file(root / "cmu_mosei_std_folds.py", f"raise SystemExit('never run')\n{lists}")


def write_mmsa_with_float_clip_ids(root):
    write_mmsa(root)
    write_file(root / "label.csv", (root / "label.csv").read_text().replace(",Hi,", ".0,Hi,"))


def write_release_with_cr_line_endings(root):
    write_mosei_release(root)
    for path in root.rglob("*.txt"):
        write_file(path, path.read_text().replace("\n", "\r"))


@pytest.mark.parametrize(
    "write_layout",
    [
        write_mosei_release,
        write_release_with_cr_line_endings,
        write_mmsa,
        write_mmsa_with_float_clip_ids,
        write_flat_table,
        write_flat_with_sdk_folds,
    ],
)
def test_every_layout_gives_the_same_ids_order_splits_and_labels(tmp_path, write_layout):
    write_layout(tmp_path)
    utterances, annotations, corpus = prepare_corpus("mosei", tmp_path, media=False)
    assert list(utterances["id"]) == EXPECTED_IDS and utterances["speaker"].nunique() == 1
    assert corpus.skipped["segment in no fold"] == (0 if "mmsa" in write_layout.__name__ else 3)
    labels = create_task_labels(annotations, "mosei-7")
    assert list(labels["labels"]) == [["0"], ["+1"], ["-2"]] * 5
    assert list(labels["split"][::3]) == [
        FOLD_BY_VIDEO[video].replace("valid", "dev") for video in sorted(FOLD_BY_VIDEO)
    ]


def test_release_prefers_precut_clips_and_clamps_starts(tmp_path):
    write_mosei_release(tmp_path, media=True)
    utterances, _, corpus = prepare_corpus("mosei", tmp_path)
    rows = utterances.set_index("id")
    assert list(rows.loc["_a__0", ["text", "audio", "video", "audio_start", "video_end"]]) == [
        *("Clip 0 ___ ends.", "Raw/Audio/Full/WAV_16000/_a_.wav", "Raw/Videos/Full/Combined/_a_.mp4", 0, 0.9)
    ]
    assert list(rows.loc["007_10", ["audio", "audio_start"]]) == [
        "Raw/Videos/Segmented/Combined/007_10.mp4",
        0,
    ]
    assert corpus.skipped["transcript line with no label"] == 6


def test_mmsa_has_clips_and_no_emotions(tmp_path):
    write_mmsa(tmp_path)
    utterances, annotations, _ = prepare_corpus("mosei", tmp_path)
    assert utterances["video"][0] == "Raw/--qXJ/0.mp4" and utterances["video_fingerprint"].ne("").all()
    with pytest.raises(UserError, match="needs the annotation 'happy'"):
        create_task_labels(annotations, "mosei-emotions")


def test_release_requires_valid_labels_and_folds(tmp_path):
    write_mosei_release(tmp_path)
    write_file(tmp_path / "CMU_MOSEI_Labels.csd", "truncated")
    with pytest.raises(UserError, match=r"CMU_MOSEI_Labels\.csd cannot be read"):
        prepare_corpus("mosei", tmp_path, media=False)
    write_file(tmp_path / "folds.json", '{"train": ["007"], "test": ["007"]}')
    with pytest.raises(UserError, match="'007' lies in two splits"):
        prepare_corpus("mosei", tmp_path, media=False)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("mosei-2", "negative negative negative positive positive positive positive"),
        ("mosei-7", "-3 -2 -1 0 +1 +2 +3"),
        ("mosei-7-nearest", "-3 -1 0 0 +1 +1 +2"),
    ],
)
def test_sentiment_tasks(task, expected):
    sentiment = [-3, -1.3333334, -0.16666667, 0, 0.6666667, 1.3333334, 2.3333333]
    names = list("abcdefg")
    labels = create_task_labels(
        pd.DataFrame({"id": names, "dialogue": names, "split": "", "sentiment": sentiment}), task
    )
    assert " ".join(labels["labels"].explode()) == expected
    assert list(labels["subset"] == "nonzero") == [
        task != "mosei-7-nearest" and score != 0 for score in sentiment
    ]


def test_segment_has_any_number_of_emotion_labels(tmp_path):
    write_flat_table(tmp_path)
    annotations = prepare_corpus("mosei", tmp_path, media=False)[1]
    labels = create_task_labels(annotations, "mosei-emotions", other_turns="drop")
    assert list(labels["labels"][:3]) == [[], ["happy"], ["sad", "anger"]] and labels["scored"].all()
    assert list(create_task_labels(annotations, "mosei-sad")["labels"][:3]) == [
        ["not sad"],
        ["not sad"],
        ["sad"],
    ]


def test_real_table_counts_and_all_negative_baseline(real_data):
    utterances, annotations, corpus = prepare_corpus("mosei", real_data / "mosei-text", media=False)
    labels = create_task_labels(annotations, "mosei-emotions")
    assert labels["split"].value_counts().to_dict() == {"train": 16249, "test": 4653, "dev": 1861}
    starts = pd.Series({turn.id: turn.video.start for turn in corpus.turns})[utterances["id"]]
    assert (
        starts.min() == 0 and starts.groupby(utterances["dialogue"].to_numpy()).is_monotonic_increasing.all()
    )
    targets = np.array(
        [["fear" in names, "surprise" in names] for names in labels["labels"][labels["split"] == "test"]]
    )
    assert compute_class_weighted_f1(targets, np.zeros_like(targets)) == pytest.approx([87.8, 86.1], abs=0.1)


def test_pause_tokens_are_removed_from_the_text():
    utterances = prepare_fixture("mosei-pause-token.csv", "mosei", media=False)[0]
    assert list(utterances["text"]) == ["this film was dull", "i loved it", ""]
