"""The reader for published feature pickles."""

import os
import pickle

import numpy as np
import pytest

from pipeline.corpora.published import load_restricted_pickle
from pipeline.errors import UserError
from tests.support.corpus_files import (
    create_published_content,
    create_task_labels,
    prepare_corpus,
    write_file,
    write_published,
)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_iemocap_pickle_is_read(tmp_path, protocol):
    write_published(tmp_path, content := create_published_content(), protocol)
    utterances, annotations, corpus = prepare_corpus("published", tmp_path)
    assert list(utterances.loc[0, ["id", "speaker", "text"]]) == ["Ses01F_impro05a_F000", "F", "It’s one."]
    labels = create_task_labels(annotations, "iemocap-6")
    assert list(labels["labels"][:3]) == [["happy"], ["excited"], ["frustrated"]]
    assert " ".join(labels["split"][::3]) == "train dev train train train test test"
    for index, modality in enumerate(("text", "audio", "video"), 3):
        assert np.array_equal(
            corpus.turns[1].provided[modality], np.float32(content[index]["Ses01F_impro05a"][1])
        )


@pytest.mark.parametrize("video", [True, False])
def test_meld_pickle_is_read(tmp_path, video):
    write_published(tmp_path, create_published_content(meld=True, video=video))
    utterances, annotations, corpus = prepare_corpus("published", tmp_path)
    assert list(utterances["id"][2:4]) == ["dia0_utt3", "dia1_utt0"]
    assert list(utterances["speaker"][:3]) == ["0", "8", "0"]
    labels = create_task_labels(annotations, "meld-emotion")
    assert list(labels["labels"][:3]) == [["neutral"], ["joy"], ["disgust"]]
    assert labels["split"].value_counts().to_dict() == {"train": 6, "test": 6, "dev": 3}
    assert ("video" in corpus.turns[0].provided) == video


@pytest.mark.parametrize(("dev_size", "is_official"), [(1109, True), (1108, False)])
def test_meld_dev_set_is_the_official_one_where_the_counts_match(tmp_path, dev_size, is_official):
    split_sizes = [(9989, 1039), (dev_size, 114), (10, 2)]
    sizes = [len(turns) for size, count in split_sizes for turns in np.array_split(range(size), count)]
    ids = {dialogue: list(range(size)) for dialogue, size in enumerate(sizes)}
    dialogue_maps = [
        {key: [value] * len(ids[key]) for key in ids} for value in ([1, 0], 0, [1.0], [1.0], "Hi.")
    ]
    write_published(tmp_path, [ids, *dialogue_maps, set(range(1153)), [1153, 1154], {}])
    _, annotations, corpus = prepare_corpus("published", tmp_path)
    dev = annotations["dialogue"][create_task_labels(annotations, "meld-emotion")["split"] == "dev"]
    assert (set(dev) == {f"dia{number}" for number in range(1039, 1153)}) == is_official
    assert ("are the official dev set" if is_official else "they have 1,108 utterances") in corpus.notes[0]


def test_python_2_arrays_strings_and_sets(tmp_path):
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I1\ntcnumpy\ndtype\n"
        b"(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS'\\x00\\x00\\x80?'\ntb"
    )
    content = load_restricted_pickle(
        write_file(tmp_path / "old.pkl", b"(" + array + b"c__builtin__\nset\n((S'Ses01'\nltRl.")
    )
    assert content[0].tolist() == [1.0] and content[1] == {"Ses01"}


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_disallowed_global_is_refused_without_execution(tmp_path, protocol):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_published(tmp_path, [*create_published_content(), np.array([DirectoryCreator()])], protocol)
    with pytest.raises(UserError, match=r"rejected.*mkdir"):
        prepare_corpus("published", tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (2, [0, 1], "are inconsistent"),
        (2, [0, 1, -1], "are inconsistent"),
        (4, np.zeros((3, 9)), "audio features of .* have the shape"),
    ],
)
def test_inconsistent_pickle_is_refused(tmp_path, index, value, message):
    content = create_published_content()
    content[index]["Ses03F_impro03"] = value
    write_published(tmp_path, content)
    with pytest.raises(UserError, match=message):
        prepare_corpus("published", tmp_path)


@pytest.mark.parametrize(
    "data", [b"", pickle.dumps({"train": []}), pickle.dumps(create_published_content())[:999]], ids=len
)
def test_other_files_are_refused(tmp_path, data):
    write_file(tmp_path / "features.pkl", data)
    with pytest.raises(UserError, match=r"rejected|lacks the layout"):
        prepare_corpus("published", tmp_path)
