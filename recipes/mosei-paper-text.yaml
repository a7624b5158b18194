# CMU-MOSEI with the text-only settings of COGMEN's Table 9.
extends: mosei-paper

audio: {}

faces: {}

video: {}

overrides:
  corpus.media: false
  runs.cogmen: ${runs.cogmen_t}
  runs.linear:
    model: linear
    text: sbert
    audio: none
    video: none
    lr: 0.001
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    select: accuracy

remove: [runs.cogmen_*]
