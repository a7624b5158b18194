"""The benchmarks run and report. Nothing here asserts a speed."""

import json
import subprocess
import sys

import pytest

from benchmarks.__main__ import format_table
from benchmarks.dialogues import DialogueSource
from pipeline.formats.tables import read_table
from tests.conftest import ROOT
from tests.support.corpus_files import write_csv


def run_benchmarks(*arguments):
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "--repeats",
        "1",
        "--fraction",
        "0.01",
        *map(str, arguments),
    ]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_reference_equations_are_the_baseline_without_a_peer():
    result = run_benchmarks("train-mmdag-meld", "--json", "--device", "cpu")
    assert result.returncode == 0, result.stderr
    [row] = json.loads(result.stdout)["workloads"]
    assert row["ratio"] == pytest.approx(row["peer_seconds"] / row["seconds"])
    assert row["over_lower_bound"] > 0 and row["peak_mb"] > 0
    assert "| reference equations |" in format_table([row])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["nothing"], "No workload matches 'nothing'"), (["--dag", "demo"], "demo does not contain trainer.py")],
)
def test_invalid_argument_gives_error_without_traceback(arguments, message):
    result = run_benchmarks(*arguments)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr


def test_commands_are_timed_on_distinct_copies(tmp_path):
    rows = [["Utterance", "Speaker", "Emotion", "Sentiment", "Dialogue_ID", "Utterance_ID"]]
    for split in ("train", "dev", "test"):
        write_csv(tmp_path / f"meld/{split}_sent_emo.csv", [*rows, [split, "A", "joy", "positive", 0, 0]])
    options = [
        "--corpus",
        tmp_path / "meld",
        "--copies",
        "3",
        "--only",
        "* prepare",
        "--keep",
        tmp_path / "kept",
    ]
    command = [sys.executable, "-m", "benchmarks.commands", *options]
    *_, row = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    _, name, seconds, peak, _ = row.split("|")
    assert name.endswith("prepare` ") and float(seconds) > 0 and float(peak) > 0
    assert read_table(tmp_path / "kept/project/features/utterances.parquet")["text"].nunique() == 9


@pytest.mark.parametrize(("corpus", "utterances"), [("iemocap", 5163), ("meld", 9989)])
def test_synthetic_dialogues_match_real_sizes(real_data, corpus, utterances):
    real, synthetic = (
        DialogueSource(corpus, data).list_speaker_sequences("train") for data in (real_data, None)
    )
    assert sum(map(len, real)) == utterances and len(synthetic) == len(real)
    assert sum(map(len, synthetic)) == pytest.approx(utterances, rel=0.1)
