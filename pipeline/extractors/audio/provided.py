"""The precomputed audio features that a corpus includes."""

from pipeline.extractors import provided

Settings = provided.Settings


class Extractor(provided.Extractor):
    modality = "audio"
