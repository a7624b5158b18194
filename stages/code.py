"""Write the fingerprint files through which each stage depends on its code, local model and libraries.

For each stage, `.fingerprints/STAGE` holds the hashes of its source and of its local model, and
`.fingerprints/libraries/STAGE` the library versions. They are separate so that `erc retrain` and
`erc study` can accept features that were extracted with other versions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from pipeline.runtime.fingerprints import ImportGraph, get_import_graph
from pipeline.runtime.model_hash import hash_model, list_model_files
from stages.common import paths
from stages.common.params import ENTRY_SECTIONS, read_params
from stages.common.runner import run_main

FINGERPRINTS = Path(".fingerprints")
LIBRARY_FINGERPRINTS = FINGERPRINTS / "libraries"

# stage -> the params section that configures it
SINGLE_STAGES = {"prepare": "corpus", "label": "task", "report": "report"}
FOREACH_STAGES = {section: section for section in ENTRY_SECTIONS if section != "runs"}
FOREACH_STAGES |= {"train": "runs", "evaluate": "runs"}
# section -> the setting that names a plugin, and the plugin's package
PLUGINS = {
    "corpus": ("format", "pipeline.corpora"),
    "runs": ("model", "pipeline.networks"),
    **{name: ("extractor", f"pipeline.extractors.{name}") for name in ("text", "audio", "video")},
}
DOWNSTREAM_SECTIONS = ("runs", "report")  # Their stages run on stored features, without the corpus.


@dataclass(frozen=True)
class Stage:
    """A DVC stage, with the params section and the raw settings that configure it."""

    name: str  # as DVC addresses it, such as `audio@librosa`
    section: str
    settings: dict[str, Any]

    def list_modules(self) -> list[str]:
        """Return the roots of the stage's import graph: its own module and its configured plugin."""
        modules = [f"stages.{self.name.partition('@')[0]}"]
        if self.section in PLUGINS:
            key, package = PLUGINS[self.section]
            modules.append(f"{package}.{self.settings.get(key)}")
        return modules


def list_stages(params: dict[str, Any]) -> Iterator[Stage]:
    """Yield every stage except `code`. Invalid settings are left for the stage itself to report."""
    entries = [(name, section, params.get(section)) for name, section in SINGLE_STAGES.items()]
    for name, section in FOREACH_STAGES.items():
        entries += [(f"{name}@{key}", section, entry) for key, entry in (params.get(section) or {}).items()]
    for name, section, settings in entries:
        yield Stage(name, section, settings if isinstance(settings, dict) else {})


def hash_local_model(path: Path) -> str:
    """Return `hash_model(path)`. The work cache holds it for as long as the files' metadata is unchanged."""
    from pipeline.runtime.cache import WorkCache, compute_digest  # It imports NumPy.

    stats = {str(file.absolute()): file.stat() for file in list_model_files(path)}
    key = compute_digest(
        {
            name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
            for name, stat in stats.items()
        }
    )
    [model_hash] = (
        WorkCache(paths.get_cache_directory())
        .get_namespace(hash_model, {})
        .get_or_compute(key, lambda: [hash_model(path)])
    )
    return str(model_hash)


def format_model_line(stage: Stage, previous_content: str) -> str:
    """Return the line for the stage's local model. Where its path is absent, keep the previous line."""
    model = stage.settings.get("model")
    if stage.section == "runs" or not model or not isinstance(model, str):
        return ""
    prefix = f"model {xxhash.xxh3_64_hexdigest(model.encode())} "  # The path may be absolute.
    if path := next(filter(Path.exists, [Path(model), paths.resolve_project_path(model)]), None):
        return f"{prefix}{hash_local_model(path)}\n"
    return next((line for line in previous_content.splitlines(keepends=True) if line.startswith(prefix)), "")


def write_if_changed(path: Path, content: str) -> None:
    """Leave an unchanged file's mtime alone, so that DVC does not hash the file again."""
    if not path.exists() or path.read_text() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def write_stage_fingerprint(stage: Stage, graph: ImportGraph, *, keep_libraries: bool = False) -> None:
    """Write both files of `stage`. With `keep_libraries`, an existing library file is left unchanged."""
    fingerprint = graph.compute_fingerprint(stage.list_modules())
    path, libraries_path = FINGERPRINTS / stage.name, LIBRARY_FINGERPRINTS / stage.name
    source_hash = xxhash.xxh3_128_hexdigest(ascii(fingerprint.sources).encode())
    model_line = format_model_line(stage, path.read_text() if path.exists() else "")
    write_if_changed(path, f"source {source_hash}\n{model_line}")
    if not (keep_libraries and libraries_path.exists()):
        lines = (f"{name}=={version}\n" for name, version in fingerprint.libraries.items())
        write_if_changed(libraries_path, "".join(lines))


def write_fingerprints() -> None:
    """Write every stage's files, and delete those of stages that no longer exist."""
    graph, stages = ImportGraph(Path.cwd()), {stage.name: stage for stage in list_stages(read_params())}
    # Without the corpus, features cannot be extracted again, so their recorded versions remain valid.
    has_corpus = paths.resolve_project_path(str(stages["prepare"].settings.get("root"))).exists()
    for stage in stages.values():
        keep_libraries = not has_corpus and stage.section not in DOWNSTREAM_SECTIONS
        write_stage_fingerprint(stage, graph, keep_libraries=keep_libraries)
    for path in [*FINGERPRINTS.iterdir(), *LIBRARY_FINGERPRINTS.iterdir()]:
        if path.is_file() and path.name not in stages:
            path.unlink()


def refresh_fingerprint(stage_name: str) -> None:
    """Update a running stage's files, which are stale if `--single-item` skipped `code`.

    DVC hashes dependencies after the command, so dvc.lock then names the code that made the outputs.
    """
    for stage in list_stages(read_params()):
        if stage.name == stage_name:
            write_stage_fingerprint(stage, get_import_graph())


def main() -> None:
    write_fingerprints()


if __name__ == "__main__":
    run_main(main)
