# COGMEN without its graph layers, and with a single relation: its Table 6.
run: cogmen
rows:
  whole: {}
  without the graph: {run: {network.graph: false}}
  without relations: {run: {network.relations: single}}
