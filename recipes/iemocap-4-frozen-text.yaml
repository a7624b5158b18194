# The same as iemocap-frozen-text, for IEMOCAP's four classes.
extends: iemocap-frozen-text

overrides:
  task.name: iemocap-4
