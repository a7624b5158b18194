"""The work cache: content-addressed intermediate results, stored outside the stages' outputs."""

import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pipeline.formats.features import ExtractionResult
from pipeline.formats.files import write_atomically
from pipeline.runtime.fingerprints import get_import_graph

DIGEST_GLOB = "[0-9a-f]" * 32
DESCRIPTION_KEYS = ("model", "feature_set", "bands", "fps", "size", "device")
ACTIVE_WRITE_SECONDS = 60  # A `.partial` file unmodified for longer was left by a killed process.


def compute_digest(value: Any) -> str:
    """Return the XXH3-128 hex digest of the JSON-serializable `value`."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def compute_source_digest(code: object) -> str:
    """Hash the fingerprint of `code`: a module, or a function, class or instance that one defines."""
    module_name = code.__name__ if isinstance(code, ModuleType) else code.__module__
    return compute_digest(asdict(get_import_graph().compute_fingerprint([module_name])))


def stat_existing_files(paths: Iterable[Path]) -> dict[Path, os.stat_result]:
    """Return the status of each of `paths`, except those that another process has renamed or deleted."""
    stats = {}
    for path in paths:
        with suppress(FileNotFoundError):
            stats[path] = path.stat()
    return stats


@dataclass(frozen=True)
class WorkCache:
    """The cache's root directory, or one namespace in it. An entry stores a list of results."""

    directory: Path
    metadata_json: str = field(default="", compare=False)

    def get_namespace(self, code: object, provenance: dict[str, Any]) -> Self:
        """Return the namespace for the fingerprint of `code` and for `provenance` (settings and versions)."""
        identity = {key: value for key, value in provenance.items() if key != "max_unreadable"}
        metadata_json = json.dumps({"module": code.__module__, **identity})
        namespace = type(self)(
            self.directory / compute_digest([compute_source_digest(code), identity]), metadata_json
        )
        namespace.write_metadata()
        return namespace

    @property
    def metadata_path(self) -> Path:
        """The JSON file that describes the namespace. Each `get_namespace` call updates its mtime."""
        return self.directory.with_suffix(".json")

    def write_metadata(self) -> None:
        with write_atomically(self.metadata_path) as temporary_path:
            temporary_path.write_text(self.metadata_json)

    def list_namespaces(self) -> list[Self]:
        """Return all namespaces, including those that were refilled after a prune deleted their metadata."""
        described = {path.with_suffix("") for path in self.directory.glob(f"{DIGEST_GLOB}.json")}
        undescribed = {
            directory
            for directory in self.directory.glob(f"{DIGEST_GLOB}/")
            if directory not in described  # `ERC_CACHE` may also hold other programs' directories.
            and all(
                path.match(DIGEST_GLOB) or path.match(f"{DIGEST_GLOB}.partial")
                for path in directory.glob("*")
            )
        }
        return [type(self)(directory) for directory in sorted(described | undescribed)]

    @property
    def last_use_time(self) -> float:
        return max(
            (stat.st_mtime for stat in stat_existing_files([self.metadata_path, self.directory]).values()),
            default=0.0,
        )

    @property
    def description(self) -> str:
        """The module and the main settings that produced the namespace."""
        try:
            metadata = json.loads(self.metadata_path.read_text())
        except (FileNotFoundError, ValueError):
            return "unknown"
        details = [f"{key}={metadata[key]}" for key in DESCRIPTION_KEYS if key in metadata]
        return " ".join([metadata["module"].removeprefix("pipeline."), *details])

    def list_file_sizes(self) -> list[int]:
        return [stat.st_size for stat in stat_existing_files(self.directory.glob("*")).values()]

    def remove(self) -> None:
        """Delete the namespace, except for the files that a running stage is writing."""
        for path, stat in stat_existing_files(self.directory.glob("*")).items():
            if path.suffix != ".partial" or time.time() - stat.st_mtime > ACTIVE_WRITE_SECONDS:
                path.unlink(missing_ok=True)
        with suppress(OSError):  # It is missing, or not empty.
            self.directory.rmdir()
        self.metadata_path.unlink(missing_ok=True)

    def get(self, key: str) -> list[ExtractionResult] | None:
        """Return the results stored under `key`, or None if the entry is missing or corrupt."""
        try:
            with safe_open(self.directory / key, "numpy") as file:
                reasons = json.loads(file.metadata()["reasons"])
                return [reason or file.get_tensor(str(index)) for index, reason in enumerate(reasons)]
        except (FileNotFoundError, SafetensorError):
            return None

    def put(self, key: str, results: Sequence[ExtractionResult]) -> None:
        arrays = {
            str(index): np.ascontiguousarray(result)
            for index, result in enumerate(results)
            if not isinstance(result, str)
        }
        reasons = [result if isinstance(result, str) else None for result in results]
        # A concurrent prune may delete the directory, which loses only this entry, or the metadata file.
        with suppress(FileNotFoundError), write_atomically(self.directory / key) as temporary_path:
            temporary_path.write_bytes(save(arrays, {"reasons": json.dumps(reasons)}))
        if self.metadata_json and not self.metadata_path.exists():
            self.write_metadata()

    def get_or_compute(
        self, key: str, compute: Callable[[], list[ExtractionResult]]
    ) -> list[ExtractionResult]:
        if (results := self.get(key)) is None:
            self.put(key, results := compute())
        return results
