"""Read the raw corpus into the utterance table and its annotations."""

import pandas as pd

from pipeline.corpora.corpus import build_tables
from pipeline.corpora.summary import summarize_corpus
from pipeline.formats.tables import write_table
from stages.common import paths
from stages.common.params import load_configured_plugin
from stages.common.runner import run_main


def main() -> None:
    reader, settings = load_configured_plugin("pipeline.corpora", "format", "corpus")
    corpus = reader.read(settings)
    utterances, annotations = build_tables(corpus, settings)
    provided_features = [{"id": turn.id, **turn.provided} for turn in corpus.turns if turn.provided]
    write_table(paths.UTTERANCES, utterances)
    write_table(paths.ANNOTATIONS, annotations)
    write_table(paths.PROVIDED, pd.DataFrame(provided_features))
    print(summarize_corpus(corpus, utterances, annotations))


if __name__ == "__main__":
    run_main(main)
