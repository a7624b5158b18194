# CMU-MOSEI, from text alone. No media is opened.
extends: mosei

audio: {}

faces: {}

video: {}

overrides:
  corpus.media: false
  runs.*.audio: none
  runs.*.video: none
