# IEMOCAP's four classes, from text alone, with the settings of COGMEN's Table 8.
extends: iemocap-paper-text

tune_text: {}

overrides:
  task.name: iemocap-4
  runs.linear: ${runs.linear_sbert}

remove: [text.roberta, runs.mmdag, runs.linear_*]
