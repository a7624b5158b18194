# The same settings as meld-paper, from text alone.
extends: meld-paper

audio: {}

faces: {}

video: {}

overrides:
  corpus.media: false
  runs.*.audio: none
  runs.*.video: none
  runs.linear:
    model: linear
    text: roberta
    audio: none
    video: none
    lr: 0.001
    epochs: 50
    seeds: [0, 1, 2, 3, 4]

remove: [runs.*.modality_dropout]
