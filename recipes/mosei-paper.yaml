# CMU-MOSEI with the settings of COGMEN's Table 9: a run for T, for A+T and for A+T+V.
extends: mosei

task:
  name: mosei-2

tune_text: {}

text:
  sbert:
    extractor: sbert
    model: sentence-transformers/paraphrase-distilroberta-base-v1
    tuned: none

runs:
  cogmen_t:
    model: cogmen
    text: sbert
    audio: none
    video: none
    lr: 0.0033
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    select: accuracy
    batch_size: 32
    network:
      projection: null
      encoder_layers: 5
      graph_heads: 3
      relations: pairs
      speakers: 1
      dropout: 0.399
  cogmen_at:
    model: cogmen
    text: sbert
    audio: mel
    video: none
    lr: 0.0069
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    select: accuracy
    batch_size: 32
    modality_dropout: 0
    network:
      projection: null
      encoder_layers: 2
      graph_heads: 1
      relations: pairs
      speakers: 1
      dropout: 0.103
  cogmen:
    model: cogmen
    text: sbert
    audio: mel
    video: densenet
    lr: 0.0011
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    select: accuracy
    batch_size: 32
    modality_dropout: 0
    network:
      projection: null
      encoder_layers: 1
      graph_heads: 2
      relations: pairs
      speakers: 1
      dropout: 0.337
