# A custom table, from text, audio and video.
corpus:
  format: table
  root: data/table

task:
  name: table

tune_text: {}

text:
  sbert:
    extractor: sbert
    model: sentence-transformers/paraphrase-distilroberta-base-v1
    tuned: none
  roberta:
    extractor: roberta
    model: FacebookAI/roberta-large
    tuned: none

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
    text: sbert
    audio: mel
    video: densenet
    lr: 0.0003
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    batch_size: 16
    network:
      encoder_layers: 1
      feed_forward: 512
      dropout: 0.3
      input_dropout: 0.3
  mmdag:
    model: mmdag
    text: roberta
    audio: mel
    video: densenet
    lr: 0.0004
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    batch_size: 16
    max_grad_norm: 5
    network:
      layers: 2
      input_dropout: 0.3
