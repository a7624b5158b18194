# The same settings as iemocap-paper, from text alone.
extends: iemocap-paper

audio: {}

faces: {}

video: {}

overrides:
  corpus.media: false
  runs.*.audio: none
  runs.*.video: none
  runs.linear_sbert:
    model: linear
    text: sbert
    audio: none
    video: none
    lr: 0.001
    epochs: 50
    seeds: [0, 1, 2, 3, 4]
    batch_size: 8
  runs.linear_roberta: ${runs.linear_sbert}
  runs.linear_roberta.text: roberta

remove: [runs.*.modality_dropout]
