# IEMOCAP_features.pkl: the file's own audio and video features, with the papers' settings.
extends: iemocap-paper

corpus:
  format: published
  root: data/iemocap-published

audio:
  published:
    extractor: provided

faces: {}

video:
  published:
    extractor: provided
    faces: none
    tuned: none

overrides:
  runs.*.audio: published
  runs.*.video: published
  runs.cogmen.patience: null
