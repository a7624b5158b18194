# COGMEN's graph window size, in turns on each side: its Table 14.
run: cogmen
rows:
  window 1: {run: {network.past: 1, network.future: 1}}
  window 2: {run: {network.past: 2, network.future: 2}}
  window 4: {run: {network.past: 4, network.future: 4}}
  window 5: {run: {network.past: 5, network.future: 5}}
  window 6: {run: {network.past: 6, network.future: 6}}
  window 7: {run: {network.past: 7, network.future: 7}}
  window 9: {run: {network.past: 9, network.future: 9}}
  window 10: {run: {network.past: 10, network.future: 10}}
  window 11: {run: {network.past: 11, network.future: 11}}
  window 15: {run: {network.past: 15, network.future: 15}}
