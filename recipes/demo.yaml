# The bundled corpus with small encoders. Its scores show only that the pipeline works.
corpus:
  format: table
  root: demo

task:
  name: table

tune_text: {}

text:
  sbert:
    extractor: sbert
    model: sentence-transformers/all-MiniLM-L6-v2
    tuned: none
  roberta:
    extractor: roberta
    model: FacebookAI/roberta-base
    tuned: none

audio:
  opensmile:
    extractor: opensmile
    feature_set: eGeMAPSv02
  librosa:
    extractor: librosa

faces:
  speaker:
    fps: 2

tune_face: {}

video:
  resnet:
    extractor: timm
    model: timm/resnet18.a1_in1k
    faces: speaker
    tuned: none

runs:
  cogmen:
    model: cogmen
    text: sbert
    audio: librosa
    video: resnet
    lr: 0.001
    epochs: 15
    seeds: [0, 1]
    batch_size: 4
    network: {projection: 32, feed_forward: 128, dropout: 0.1}
  mmdag:
    model: mmdag
    text: roberta
    audio: opensmile
    video: resnet
    lr: 0.001
    epochs: 15
    seeds: [0, 1]
    batch_size: 4
    network: {hidden: 64}
