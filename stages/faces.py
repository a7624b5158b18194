"""Crop the speaker's face from sampled frames of each utterance."""

import sys

from pipeline.extractors.extract import ExtractionContext, ExtractionInputs
from pipeline.extractors.face_crops import FaceSettings, extract_face_crops
from pipeline.formats.crops import Crops
from pipeline.formats.tables import read_table
from pipeline.runtime.cache import WorkCache
from pipeline.runtime.provenance import format_coverage
from stages.common import paths
from stages.common.params import get_param, load_settings
from stages.common.runner import run_main
from stages.common.validation import validate_params


def main(name: str) -> None:
    validate_params()
    settings = load_settings(FaceSettings, "faces", name)
    utterances, crops = read_table(paths.UTTERANCES), Crops(paths.get_crops_path(name))
    media_root = paths.resolve_project_path(get_param("corpus", "root"))
    inputs = ExtractionInputs(utterances, media_root, crops.path)
    extract_face_crops(settings, inputs, ExtractionContext(WorkCache(paths.get_cache_directory())))
    print(format_coverage(f"faces.{name}", len(utterances), crops.read_reasons()))


if __name__ == "__main__":
    run_main(main, *sys.argv[1:])
