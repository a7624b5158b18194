# A custom table, from text alone. No media is opened.
extends: table

audio: {}

faces: {}

video: {}

overrides:
  corpus.media: false
  runs.*.audio: none
  runs.*.video: none
