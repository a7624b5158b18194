"""The IEMOCAP reader, and the tasks on its annotations."""

import pytest

from pipeline.corpora.summary import summarize_corpus
from pipeline.errors import UserError
from tests.support.corpus_files import (
    IEMOCAP_DIALOGUES,
    IEMOCAP_TURNS,
    create_task_labels,
    prepare_corpus,
    write_file,
    write_iemocap,
)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    root = tmp_path_factory.mktemp("iemocap")
    write_iemocap(root)
    return prepare_corpus("iemocap", root, media=False)


def test_turns_are_in_time_order_and_joined_on_id(release):
    utterances = release[0]
    assert list(utterances["id"]) == [
        f"{name}_{turn[0]}" for name in IEMOCAP_DIALOGUES for turn in IEMOCAP_TURNS
    ]
    assert (utterances["text"] == "Line: " + utterances["id"].str[-4:] + " [LAUGHTER]").all()
    assert list(utterances["speaker"][:3]) == ["F", "M", "F"]


def test_region_is_left_when_speaker_matches_the_dialogue_letter(release):
    regions = release[0].set_index("id")["region"]
    names = [
        "Ses01F_impro05a_F000",
        "Ses01F_impro05a_M000",
        "Ses02M_script01_1b_F000",
        "Ses02M_script01_1b_M000",
    ]
    assert list(regions[names]) == ["left", "right", "right", "left"]


def test_summary_has_skipped_lines_and_official_counts(release):
    assert release[2].skipped == {"transcript line with no id": 14, "transcript line with no label": 14}
    lines = [line.split() for line in summarize_corpus(release[2], *release[:2]).splitlines()]
    assert ["xxx", "4", "1", "2", "7", "2,507"] in lines
    assert ["all", "28", "7", "14", "49", "10,039"] in lines
    assert ["Skipped,", "transcript", "line", "with", "no", "id:", "14"] in lines


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("iemocap-6", "neutral excited - happy sad angry frustrated"),
        ("iemocap-4", "neutral - - happy sad angry -"),
        ("iemocap-4-merged", "neutral happy - happy sad angry -"),
    ],
)
def test_other_turns_are_context_or_dropped(release, task, expected):
    kept, dropped = (create_task_labels(release[1], task, other_turns=mode) for mode in ("context", "drop"))
    assert " ".join("".join(names) or "-" for names in kept["labels"][:7]) == expected
    assert len(kept) == 49 and list(dropped["id"]) == list(kept["id"][kept["scored"]])
    assert set(kept["subset"]) == {"improvised", "scripted"}


@pytest.mark.parametrize("test_session", range(1, 6))
def test_any_session_can_be_test_with_another_held_out_for_dev(release, test_session):
    labels = create_task_labels(release[1], "iemocap-6", test_part=test_session, dev="held_out")
    sessions_by_split = labels["id"].str[4].astype(int).groupby(labels["split"]).agg(set)
    assert (sessions_by_split["test"], sessions_by_split["dev"]) == (
        {test_session},
        {[5, 1, 2, 3, 4][test_session - 1]},
    )
    assert (
        sessions_by_split["train"] == {1, 2, 3, 4, 5} - sessions_by_split["test"] - sessions_by_split["dev"]
    )


@pytest.mark.parametrize(("test_session", "expected_session"), [(None, "5"), (2, "2")])
def test_default_dev_split_has_the_conventional_dialogues(release, test_session, expected_session):
    labels = create_task_labels(release[1], "iemocap-6", test_part=test_session)
    assert set(labels["id"][labels["split"] == "dev"].str[:-5]) == {"Ses01M_impro01"}
    assert ((labels["id"].str[4] == expected_session) == (labels["split"] == "test")).all()


def test_invalid_release_error_names_the_cause(tmp_path):
    with pytest.raises(UserError, match="holds neither IEMOCAP's"):
        prepare_corpus("iemocap", tmp_path)
    write_iemocap(tmp_path)
    dialog_directory = tmp_path / "IEMOCAP_full_release/Session1/dialog"
    write_file(dialog_directory / "EmoEvaluation/Ses01M_impro01.txt", "\n[6.29 - 8.2")
    with pytest.raises(UserError, match=r"Ses01M_impro01\.txt, line 2 is not"):
        prepare_corpus("iemocap", tmp_path, media=False)
    (dialog_directory / "transcriptions/Ses01F_impro05a.txt").unlink()
    with pytest.raises(UserError, match=r"no dialog/transcriptions/Ses01F_impro05a\.txt"):
        prepare_corpus("iemocap", tmp_path, media=False)


def test_real_table_has_the_published_counts(real_data):
    annotations = prepare_corpus("iemocap", real_data / "iemocap-text", media=False)[1]

    def count_splits(task, **settings):
        return (
            create_task_labels(annotations, task, other_turns="drop", **settings)["split"]
            .value_counts()
            .to_dict()
        )

    assert (
        count_splits("iemocap-6")
        == count_splits("iemocap-6", test_part=5)
        == {"train": 5163, "dev": 647, "test": 1623}
    )
    assert count_splits("iemocap-4")["test"] == 943
    assert (
        sum(count_splits("iemocap-6", test_part=test_session)["test"] for test_session in range(1, 6)) == 7433
    )
