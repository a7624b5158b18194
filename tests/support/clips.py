"""Running audio and face extraction on a few media files."""

import torch

from pipeline.extractors.audio import opensmile
from pipeline.extractors.extract import ExtractionContext, ExtractionInputs, extract_features
from pipeline.extractors.face_crops import FaceSettings, extract_face_crops
from pipeline.formats.crops import Crops
from pipeline.formats.jpeg import decode_crops
from tests.support.corpus_files import prepare_corpus, write_csv


def create_utterances(root, *clips):
    """Return an utterance table with a row per clip: a file name, or (file, start, end, region)."""
    rows = [
        [f"u{index}", "d", "A", "Hi", *([clip] if isinstance(clip, str) else clip)]
        for index, clip in enumerate(clips)
    ]
    write_csv(
        root / "t.csv", [["id", "dialogue", "speaker", "text", "media", "start", "end", "region"], *rows]
    )
    return prepare_corpus("table", root)[0]


def extract_audio(root, utterances, cache, module=opensmile, **settings):
    """Return the `Features` of the audio extractor `module`."""
    settings = module.Settings(extractor=module.__name__.rpartition(".")[2], **settings)
    return extract_features("audio", settings, ExtractionInputs(utterances, root), ExtractionContext(cache))


def extract_faces(root, utterances, cache, **settings):
    """Return `{id: crops or reason}`, with crops as uint8 [n, size, size, 3]."""
    inputs = ExtractionInputs(utterances, root, root / "crops.parquet")
    extract_face_crops(FaceSettings(**settings), inputs, ExtractionContext(cache, device=torch.device("cpu")))
    return {
        utterance_id: result if isinstance(result, str) else decode_crops(result)
        for utterance_id, result in Crops(inputs.crops_path)
    }
