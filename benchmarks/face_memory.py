"""Peak memory of face and video extraction on copies of a corpus, summed over all processes."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from benchmarks.extraction import DENSENET
from benchmarks.memory import sum_resident_bytes
from benchmarks.samples import Sample
from pipeline.extractors import face_crops as faces
from pipeline.extractors.extract import ExtractionContext, ExtractionInputs, extract_features, load_extractor
from pipeline.extractors.video import timm
from pipeline.runtime.cache import WorkCache
from pipeline.runtime.devices import get_default_device

START_STEP_SECONDS = 0.011  # Each copy starts later than the previous one, so that the work cache misses.
SAMPLE_SECONDS = 0.2


def copy_utterances(utterances: pd.DataFrame, copy_count: int, root: Path, directory: Path) -> pd.DataFrame:
    """Repeat `utterances`. Each copy has its own link to `root` in `directory`, and so its own jobs."""
    copies = []
    for index in range(copy_count):
        (directory / str(index)).symlink_to(root.resolve())
        renamed = {column: f"{index}/" + utterances[column] for column in ("id", "dialogue", "video")}
        copies.append(utterances.assign(**renamed, video_start=index * START_STEP_SECONDS))
    return pd.concat(copies, ignore_index=True)


def extract_copies(
    sample: Sample, copy_count: int, settings: timm.Settings, extractors: dict[str, Any]
) -> int:
    """Run both stages with an empty work cache, and return the number of utterances."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        utterances = copy_utterances(sample.read_utterances(), copy_count, sample.root, directory)
        inputs = ExtractionInputs(utterances, directory, directory / "crops")
        context = ExtractionContext(WorkCache(directory / "cache"), extractors=extractors)
        faces.extract_face_crops(faces.FaceSettings(), inputs, context)
        return len(extract_features("video", settings, inputs, context).ids)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.face_memory", description=__doc__)
    parser.add_argument("root", type=Path, help="clips and tables that are laid out like MELD")
    parser.add_argument("--copies", type=int, default=1, help="of the dev and test clips (1)")
    parser.add_argument("--model", default=DENSENET, help="a timm model's hub name or directory")
    arguments = parser.parse_args()
    sample = Sample(arguments.root, ("dev", "test"), True)
    settings = timm.Settings(extractor="timm", model=arguments.model, faces="speaker")
    extractors: dict[str, Any] = {}
    load_extractor("video", settings, get_default_device(), extractors)
    start, peak_bytes = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(extract_copies, sample, arguments.copies, settings, extractors)
        while wait([future], timeout=SAMPLE_SECONDS).not_done:
            peak_bytes = max(peak_bytes, sum_resident_bytes(psutil.Process(), include_self=True))
    print(f"{future.result():,} clips: {peak_bytes / 1e6:,.0f} MB, {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
