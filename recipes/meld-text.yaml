# MELD, from text alone. No media is opened.
extends: meld

audio: {}

faces: {}

video: {}

overrides:
  corpus.media: false
  runs.*.audio: none
  runs.*.video: none
