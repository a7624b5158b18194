# Dialogues split into shorter chunks: COGMEN's Table 5.
run: cogmen
rows:
  all turns: {run: {context_turns: null}}
  10 turns: {run: {context_turns: 10}}
  3 turns: {run: {context_turns: 3}}
