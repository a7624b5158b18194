# MELD_features_raw1.pkl: the file's own audio and video features.
extends: meld

corpus:
  format: published
  root: data/meld-published

audio:
  published:
    extractor: provided

faces: {}

tune_face: {}

video:
  published:
    extractor: provided
    faces: none
    tuned: none

runs:
  cogmen:
    model: cogmen
    text: roberta
    audio: published
    video: published
    lr: 0.0003
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    batch_size: 32
    network:
      encoder_layers: 1
      feed_forward: 512
      dropout: 0.3
      input_dropout: 0.3
  mmdag:
    model: mmdag
    text: roberta
    audio: published
    video: published
    lr: 0.0004
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    batch_size: 64
    max_grad_norm: 5
    network:
      layers: 2
      input_dropout: 0.3
