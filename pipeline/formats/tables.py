"""Parquet tables with a header."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.header import METADATA_KEY, dump_header, load_header

SPLITS = ("train", "dev", "test")


def write_table(path: Path, table: pd.DataFrame, **header: Any) -> None:
    """Write `table` without its index. The values of `header` must be JSON-serializable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    arrow_table = pa.Table.from_pandas(table, preserve_index=False)
    pq.write_table(arrow_table.replace_schema_metadata(dump_header(header)), path)


def read_header(path: Path) -> dict[str, Any]:
    """Return the header of the Parquet file `path`, without reading its rows."""
    return load_header((pq.read_schema(path).metadata or {}).get(METADATA_KEY.encode()), path)


def read_table(path: Path, splits: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Read a table, or only its rows in `splits`."""
    read_header(path)  # Checks the format version.
    return pq.read_table(path, filters=[("split", "in", splits)] if splits else None).to_pandas()
