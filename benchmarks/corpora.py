"""Input tables for the command benchmarks: several distinct copies of MELD's rows."""

import shutil
from pathlib import Path

import pandas as pd

from benchmarks.samples import Sample
from pipeline.formats.tables import SPLITS

START_OFFSET_SECONDS = 0.021  # between the starts of consecutive copies of a clip


def write_copies(source_directory: Path, output_directory: Path, copy_count: int, *, media: bool) -> Path:
    """Return the table's path. The copies differ in text and times, so they share no cache entry."""
    utterances = Sample(source_directory, SPLITS, media).read_utterances()
    rows = utterances[["dialogue", "speaker", "text", "label", "split"]]
    output_directory.mkdir(parents=True)
    tables = []
    for copy_index in range(copy_count):
        table = rows.assign(
            dialogue=f"{copy_index}/" + rows["dialogue"], text=rows["text"] + f" {copy_index}"
        )
        if media:
            shutil.copytree(
                source_directory, output_directory / str(copy_index), ignore=shutil.ignore_patterns("*.csv")
            )
            table = table.assign(
                media=f"{copy_index}/" + utterances["video"], start=copy_index * START_OFFSET_SECONDS
            )
        tables.append(table)
    pd.concat(tables).to_csv(path := output_directory / "table.csv", index=False)
    return path
