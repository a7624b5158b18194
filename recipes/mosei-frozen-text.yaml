# A small COGMEN on frozen features extracted without context, for `erc study`.
extends: mosei-text

task:
  name: mosei-2

tune_text: {}

text:
  sbert:
    extractor: sbert
    model: sentence-transformers/paraphrase-distilroberta-base-v1
    tuned: none

overrides:
  runs.*.text: sbert

remove: [runs.mmdag, runs.linear.network]
