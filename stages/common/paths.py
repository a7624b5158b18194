"""The paths of a project's files, relative to its root directory."""

import os
from pathlib import Path

from pipeline.errors import UserError

PARAMS = Path("params.yaml")
UTTERANCES = Path("features/utterances.parquet")
ANNOTATIONS = Path("features/annotations.parquet")
PROVIDED = Path("features/provided.parquet")
LABELS = Path("features/labels.parquet")
MODELS = Path("models")
ENCODERS = Path("models/encoders")
REPORTS = Path("reports")
RUN_REPORTS = Path("reports/runs")


def get_feature_path(modality: str, name: str) -> Path:
    return Path("features", modality, f"{name}.safetensors")


def get_feature_paths(feature_sets: dict[str, str]) -> dict[str, Path]:
    """Return the feature file by modality. `feature_sets` maps each modality to an entry's name."""
    return {modality: get_feature_path(modality, name) for modality, name in feature_sets.items()}


def get_crops_path(name: str) -> Path:
    return Path("features/faces", f"{name}.parquet")


def resolve_project_path(path: str) -> Path:
    """Resolve `path` against `$DVC_ROOT`: a queued experiment runs in a copy that lacks ignored files."""
    return Path(os.environ.get("DVC_ROOT", ""), path)


def get_cache_directory() -> Path:
    return resolve_project_path(os.environ.get("ERC_CACHE") or ".work")


def find_recipe(directory: Path, name: str) -> Path:
    """Return the path of the recipe `name` in `directory`, or raise a `UserError` that lists the recipes."""
    if not (path := directory / f"{name}.yaml").exists():
        recipe_names = ", ".join(sorted(path.stem for path in directory.glob("*.yaml")))
        raise UserError(f"{directory} has no recipe {name!r}. Choose one of: {recipe_names}.")
    return path
