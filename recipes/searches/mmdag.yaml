# The search space of `erc tune` for an MMDAG run. A range with integer bounds yields integers.
ranges:
  lr: {low: 0.00005, high: 0.005, log: true}
  network.dropout: {low: 0.0, high: 0.6}
  network.input_dropout: {low: 0.0, high: 0.6}
  network.layers: {low: 1, high: 4}
choices:
  network.hidden: [64, 128, 300]
  network.window: [1, 2, 3]
