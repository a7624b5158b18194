# Small networks on frozen features extracted without context, for `erc study`.
extends: iemocap-text

tune_text: {}

text:
  sbert:
    extractor: sbert
    model: sentence-transformers/paraphrase-distilroberta-base-v1
    tuned: none

runs:
  cogmen:
    model: cogmen
    text: sbert
    audio: none
    video: none
    lr: 0.001
    epochs: 30
    seeds: [0, 1, 2, 3, 4]
    patience: 6
    batch_size: 8
    average: 1
    network:
      projection: 128
      encoder_layers: 1
      feed_forward: 256
      dropout: 0.3
      input_dropout: 0.3
  mmdag:
    model: mmdag
    text: sbert
    audio: none
    video: none
    lr: 0.001
    epochs: 30
    seeds: [0, 1, 2, 3, 4]
    patience: 6
    batch_size: 8
    average: 1
    network:
      hidden: 128
      layers: 1
      dropout: 0.3
      input_dropout: 0.3
