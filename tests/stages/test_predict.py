"""`erc predict` and `erc export`, with the demo's models."""

import csv
import json
import shutil

import av
import numpy as np
import pandas as pd
import pytest

import erc
from pipeline.errors import UserError
from pipeline.parsing.subtitles import read_subtitles
from pipeline.parsing.timestamps import format_timestamp
from pipeline.prediction.export import export_model
from tests.support.corpus_files import write_csv, write_file, write_wav
from tests.support.projects import Project

INJECTION_TEXT = '=1+1 <b>x</b> &amp; --> "y";@z\n\nWEBVTT'


@pytest.fixture(scope="module")
def model(demo):
    return erc.load(demo / "models/cogmen")


def read_demo_rows(demo, split="test"):
    return pd.read_csv(demo / "demo/utterances.csv").query("split == @split")


def read_evaluated_probabilities(project, run, ids):
    prediction = pd.read_parquet(project / f"reports/runs/{run}/predictions.parquet").set_index("id")
    return prediction.filter(like="p_").groupby("id").mean().loc[ids].to_numpy()


def write_subtitles(path, rows):
    cues = [
        f"{format_timestamp(row.start)} --> {format_timestamp(row.end)}\n<v {row.speaker}>{row.text}"
        for row in rows.itertuples()
    ]
    path.write_text("\n\n".join(["WEBVTT", *cues]))
    return path


@pytest.mark.parametrize("run", ["cogmen", "mmdag"])
def test_table_probabilities_match_evaluate_stage(demo, tmp_path, run):
    rows = read_demo_rows(demo).drop(columns=["label", "split"])
    rows.assign(media=[demo / "demo" / name for name in rows["media"]]).to_csv(
        tmp_path / "new.csv", index=False
    )
    demo.run("erc", "predict", f"models/{run}", tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    prediction = pd.read_csv(tmp_path / "out.csv")
    assert len(prediction) == len(rows)
    assert prediction.filter(like="p_").to_numpy() == pytest.approx(
        read_evaluated_probabilities(demo, run, prediction["id"]), abs=2e-3
    )


def test_subtitled_video_probabilities_match_evaluate_stage(demo, model, tmp_path):
    _, rows = next(iter(read_demo_rows(demo).groupby("dialogue")))
    prediction = model.predict(
        demo / "demo" / rows["media"].iloc[0], write_subtitles(tmp_path / "talk.vtt", rows)
    )
    assert prediction.notes == [f"Speakers: {', '.join(rows['speaker'].unique())}"] and list(
        prediction.table["speaker"]
    ) == list(rows["speaker"])
    assert prediction.probabilities == pytest.approx(
        read_evaluated_probabilities(demo, "cogmen", prediction.table["id"]), abs=2e-3
    )


def test_recording_without_subtitles_is_transcribed(demo, model, tmp_path):
    prediction = model.predict(demo / "demo/media/bakery.mp4", transcriber="openai/whisper-tiny")
    write_wav(tmp_path / "silence.wav", np.zeros(16_000))
    with pytest.raises(UserError, match="No speech was detected"):
        model.predict(tmp_path / "silence.wav", transcriber="openai/whisper-tiny")
    assert "morning" in " ".join(prediction.table["text"]).lower() and set(prediction.table["speaker"]) == {
        "unknown"
    }
    for name in ("out.json", "out.vtt", "out.html"):
        prediction.write(tmp_path / name)
        assert "The speakers are unknown" in (tmp_path / name).read_text()


def test_prediction_handles_missing_modalities_and_unseen_speakers(demo, model, tmp_path):
    rows = [["d", f"Guest {index}", f"Line {index}" * (index > 0), ""] for index in range(12)]
    rows[3][3], rows[4][3] = demo / "demo/media/bakery.mp4", "gone.mp4"
    write_csv(tmp_path / "new.csv", [["dialogue", "speaker", "text", "audio"], *rows])
    prediction = model.predict(tmp_path / "new.csv")
    assert prediction.probabilities.sum(1) == pytest.approx(np.ones(12), abs=1e-5)
    assert prediction.notes == [
        "1 of 12 utterances are read without text: no text.",
        "10 of 12 utterances are read without audio: no file named.",
        "1 of 12 utterances are read without audio: file not found (first: gone.mp4).",
        "12 of 12 utterances are read without video: the input has none.",
    ]
    with pytest.raises(UserError, match="WebVTT needs one dialogue in one recording"):
        prediction.write(tmp_path / "out.vtt")


def test_every_output_format_escapes_text(model, tmp_path):
    header = ["dialogue", "speaker", "text", "start", "end"]
    write_csv(tmp_path / "new.csv", [header, ["-d", "@A>", INJECTION_TEXT, 0, 1], ["-d", "B", "-5", 1, 2]])
    prediction = model.predict(tmp_path / "new.csv")
    for name in ("out.csv", "out.json", "out.vtt"):
        prediction.write(tmp_path / name)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        _, first, second = csv.reader(file)
    assert (
        first[:4] == ["'-d_0", "'-d", "'@A>", "'" + INJECTION_TEXT.replace(";", ";'")] and second[3] == "-5"
    )
    [row, _] = json.loads((tmp_path / "out.json").read_text())["utterances"]
    assert row["text"] == INJECTION_TEXT and row["emotions"] == [
        max(row["probabilities"], key=row["probabilities"].get)
    ]
    [line, _], _ = read_subtitles(tmp_path / "out.vtt")
    assert line[:4] == (0, 1, "@A>", f"[{row['emotions'][0]}] {' '.join(INJECTION_TEXT.split())}")
    with av.open(tmp_path / "out.vtt") as container:
        assert sum(packet.size > 0 for packet in container.demux()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["models/cogmen", "demo/utterances.csv", "-o", "demo/../demo/utterances.csv"], "is an input file"),
        (["models/cogmen", "demo/utterances.csv", "-o", "params.yaml"], "must end in one of .csv"),
        (["models/cogmen", "demo/utterances.csv", "-o", "out.vtt"], "WebVTT needs one dialogue"),
        (["models/other", "demo/utterances.csv", "-o", "out.csv"], "models/other holds no model"),
    ],
)
def test_invalid_arguments_fail_without_changing_files(demo_copy, arguments, message):
    before = demo_copy.hash_files("demo/*.csv", "*.*")
    assert message in demo_copy.run("erc", "predict", *arguments, fails=True)
    assert demo_copy.hash_files("demo/*.csv", "*.*") == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("talk.mp4", "not a video", "neither a video or audio file"),
        ("new.csv", "dialogue,speaker,text,media\nd,A,Hi,gone.mp4", "No audio can be read: file not found"),
        ("new.csv", "dialogue,speaker,text\nd,A,", "nothing that this model can read"),
    ],
)
def test_unreadable_input_is_rejected(model, tmp_path, name, content, message):
    write_file(tmp_path / name, content)
    with pytest.raises(UserError, match=message):
        model.predict(tmp_path / name)


def test_exported_model_with_finetuned_encoder_needs_no_project_or_hub(demo_copy, tmp_path):
    finetuning_settings = {"model": "sentence-transformers/all-MiniLM-L6-v2", "epochs": 1, "frozen_layers": 5}
    demo_copy.set_params(
        {"tune_text.talk": finetuning_settings, "text.roberta": {"extractor": "roberta", "tuned": "talk"}}
    )
    assert demo_copy.run_repro("evaluate@mmdag") == {
        "tune_text@talk",
        "text@roberta",
        "train@mmdag",
        "evaluate@mmdag",
    }
    assert demo_copy.read_json("models/mmdag/seed-0.json")["extractors"]["text"]["context"] == "both"
    assert "changes the task" in demo_copy.run("erc", "study", "folds", "--run", "mmdag", fails=True)
    demo_copy.set_params({"task.split_seed": 1})
    assert "tuned for another task" in demo_copy.run("erc", "retrain", fails=True)
    write_file(
        demo_copy / "demo/utterances.csv",
        (demo_copy / "demo/utterances.csv").read_text().replace(",dev,", ",train,", 99),
    )
    demo_copy.run_repro("label")  # as if the subsequent fine-tuning had been interrupted
    assert "tuned for another task" in demo_copy.run("erc", "retrain", fails=True)
    (export_directory := tmp_path / "exported").mkdir()
    demo_copy.run("erc", "export", "models/mmdag", "-o", export_directory / "model")
    with pytest.raises(UserError, match=r"exists\. Name a new directory"):
        export_model(demo_copy / "models/mmdag", export_directory / "model")

    _, rows = next(iter(read_demo_rows(demo_copy).groupby("dialogue")))
    video, subtitles = (
        shutil.copy(demo_copy / "demo" / rows["media"].iloc[0], export_directory),
        write_subtitles(export_directory / "a.vtt", rows),
    )
    write_file(demo_copy / "models/encoders/talk/reading.json", "{}")
    with pytest.raises(UserError, match="has changed since this model was trained"):
        erc.load(demo_copy / "models/mmdag").predict(subtitles)
    shutil.rmtree(demo_copy / "models")
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(export_directory / "hub"),
        "HF_HUB_CACHE": str(export_directory / "hub"),
    }
    Project(export_directory).run(
        "erc", "predict", "model", video, "--subtitles", subtitles, "-o", "out.csv", **offline
    )
    prediction = pd.read_csv(export_directory / "out.csv")
    assert prediction.filter(like="p_").to_numpy() == pytest.approx(
        read_evaluated_probabilities(demo_copy, "mmdag", prediction["id"]), abs=2e-3
    )
