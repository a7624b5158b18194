# CMU-MOSEI, from text, audio and video.
corpus:
  format: mosei
  root: data/mosei

task:
  name: mosei-7

tune_text:
  dialogue:
    model: FacebookAI/roberta-base
    context: both
    speakers: none
    epochs: 1
    lr: 0.00005
    frozen_layers: 6
    select: accuracy

text:
  roberta:
    extractor: roberta
    tuned: dialogue

audio:
  mel:
    extractor: librosa
    bands: 80

faces:
  speaker:
    fps: 4

tune_face: {}

video:
  densenet:
    extractor: timm
    model: timm/densenet121.ra_in1k
    faces: speaker
    tuned: none

runs:
  cogmen:
    model: cogmen
    text: roberta
    audio: mel
    video: densenet
    lr: 0.0005
    epochs: 15
    seeds: [0, 1, 2, 3, 4]
    patience: 3
    select: accuracy
    batch_size: 32
    average: 1
    network:
      projection: 128
      encoder_layers: 1
      feed_forward: 256
      dropout: 0.3
      input_dropout: 0.5
      past: 1
      future: 1
  mmdag:
    model: mmdag
    text: roberta
    audio: mel
    video: densenet
    lr: 0.0005
    epochs: 15
    seeds: [0, 1, 2, 3, 4]
    patience: 3
    select: accuracy
    batch_size: 32
    average: 1
    network:
      hidden: 128
      layers: 1
      dropout: 0.3
      input_dropout: 0.5
  linear:
    model: linear
    text: roberta
    audio: mel
    video: densenet
    lr: 0.001
    epochs: 15
    seeds: [0, 1, 2, 3, 4]
    patience: 3
    select: accuracy
    batch_size: 32
    average: 1
    network:
      dropout: 0.5
