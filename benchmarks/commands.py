"""Time each stage and command as a user runs it, in a new project, with start-up and peak memory."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from benchmarks.corpora import write_copies
from benchmarks.memory import sum_resident_bytes

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SUBTITLES = (
    "1\n00:00:00,000 --> 00:00:01,800\nAnn: Good morning.\n\n2\n00:00:02,100 --> 00:00:03,600\nBo: Hello!\n"
)
POLL_INTERVAL_SECONDS = 0.2  # seconds


def measure_command(command: str, project: Path) -> tuple[float, int]:
    """Return the wall time of `command` in seconds, and the peak RSS of its process tree in bytes."""
    inherited = {key: value for key, value in os.environ.items() if key != "ERC_CACHE"}
    environment = inherited | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile("w+") as output:
        start, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(command.split(), cwd=project, env=environment, stdout=output, stderr=output)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, sum_resident_bytes(process, include_self=True))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(POLL_INTERVAL_SECONDS)
        seconds = time.perf_counter() - start
        if process.returncode:
            output.seek(0)
            sys.exit(f"error: `{command}` failed:\n{output.read()}")
    return seconds, peak_bytes


def configure_project(project: Path, corpus: Path | None, copy_count: int, images: Path | None) -> Path:
    """Point the demo's params at copies of the corpus, and return the table."""
    params = YAML(typ="safe").load(project / "params.yaml")
    table = project / "demo/utterances.csv"
    params["tune_text"] = {"mini": {"model": SMALL_ENCODER, "epochs": 1, "frozen_layers": 5}}
    if images:
        (project / "images").symlink_to(images.resolve())
        model = params["video"]["resnet"]["model"]
        params["tune_face"] = {"moods": {"images": "images", "model": model, "size": 48, "epochs": 1}}
    if corpus:
        media = any(corpus.rglob("*.mp4"))
        table = write_copies(corpus, project / "data/table", copy_count, media=media)
        params["corpus"]["root"] = "data/table"
        if not media:
            params["text"]["roberta"] |= {"model": SMALL_ENCODER, "context": "both"}
            params |= {"audio": {}, "faces": {}, "video": {}}
            for run in params["runs"].values():
                run |= {"audio": "none", "video": "none", "epochs": 2, "batch_size": 32}
    YAML().dump(json.loads(json.dumps(params)), project / "params.yaml")
    (project / "talk.srt").write_text(SUBTITLES)
    return table.relative_to(project)


def list_commands(project: Path, table: Path) -> Iterator[str]:
    listing = [sys.executable, "-m", "dvc", "stage", "list", "--name-only"]
    stages = subprocess.run(listing, cwd=project, check=True, capture_output=True, text=True).stdout.split()
    yield from (f"dvc repro --single-item {stage}" for stage in stages)
    yield from ("dvc repro", "dvc metrics show", "erc --help", "erc check", "erc cache")
    if "faces@speaker" in stages:
        yield "erc faces"
    yield f"erc predict models/cogmen {table} -o table.html"
    yield "erc predict models/cogmen talk.srt -o talk.json"
    yield "erc predict models/cogmen demo/media/bakery.mp4 --subtitles talk.srt -o talk.html"
    yield from ("erc export models/cogmen -o exported", "erc study graph", "erc tune cogmen --trials 2")
    yield from ("dvc remote add --default team ../remote", "dvc push", "erc retrain", "erc use demo")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    parser.add_argument("--corpus", type=Path, metavar="DIR", help="laid out like MELD; by default the demo")
    parser.add_argument("--copies", type=int, default=1, help="of that corpus (1)")
    parser.add_argument("--images", type=Path, metavar="DIR", help="facial expressions, to time tune_face")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'dvc *'")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="a new directory in which to keep the project"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        project = (arguments.keep or Path(temporary_directory)).resolve() / "project"
        project.parent.mkdir(parents=True, exist_ok=True)
        print("| command | seconds | peak MB |\n|---|---|---|")

        def report_command(command: str, directory: Path) -> None:
            seconds, peak_bytes = measure_command(command, directory)
            print(f"| `{command}` | {seconds:.1f} | {peak_bytes / 1e6:,.0f} |", flush=True)

        report_command("erc init project", project.parent)
        table = configure_project(project, arguments.corpus, arguments.copies, arguments.images)
        prerequisites: list[str] = []
        for command in list_commands(project, table):
            if any(fnmatch(command, pattern) for pattern in arguments.only):
                while prerequisites:
                    measure_command(prerequisites.pop(0), project)
                report_command(command, project)
            elif command.startswith("dvc"):  # Later commands may need its outputs.
                prerequisites.append(command)


if __name__ == "__main__":
    main()
