"""Face crops, stored in one Parquet file that is written and read one row group at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.features import ExtractionResult
from pipeline.formats.header import dump_header
from pipeline.formats.tables import read_header

SCHEMA = pa.schema({"id": pa.string(), "jpeg": pa.binary(), "reason": pa.string()})
ROWS_PER_GROUP = 64


@dataclass(frozen=True)
class Crops:
    """The file at `path`, with each utterance's JPEG strip or the reason why it has none."""

    path: Path

    def read_detector_settings(self) -> dict[str, Any]:
        return read_header(self.path)["detector"]

    def write(
        self, results: Iterable[tuple[str, ExtractionResult]], detector_settings: dict[str, Any]
    ) -> None:
        """Write (utterance id, JPEG strip or reason) pairs, with `detector_settings` in the header."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        rows = (
            {"id": utterance_id, "reason": result}
            if isinstance(result, str)
            else {"id": utterance_id, "jpeg": bytes(result)}
            for utterance_id, result in results
        )
        schema = SCHEMA.with_metadata(dump_header({"detector": detector_settings}))
        with pq.ParquetWriter(self.path, schema, compression="none", write_statistics=False) as writer:
            while row_group := list(islice(rows, ROWS_PER_GROUP)):
                writer.write_table(pa.Table.from_pylist(row_group, schema))

    def read_reasons(self) -> dict[str, str]:
        """Return the reason for each utterance without crops, by id."""
        rows = pq.read_table(self.path, columns=["id", "reason"]).to_pylist()
        return {row["id"]: row["reason"] for row in rows if row["reason"]}

    def __iter__(self) -> Iterator[tuple[str, ExtractionResult]]:
        """Yield the pairs that were passed to `write`, in the same order."""
        with pq.ParquetFile(self.path) as file:
            for group_index in range(file.num_row_groups):
                for row in file.read_row_group(group_index).to_pylist():
                    yield row["id"], row["reason"] or np.frombuffer(row["jpeg"], np.uint8)
