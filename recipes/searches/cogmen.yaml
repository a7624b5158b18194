# The search space of `erc tune` for a COGMEN run. A range with integer bounds yields integers.
ranges:
  lr: {low: 0.00005, high: 0.005, log: true}
  network.dropout: {low: 0.0, high: 0.6}
  network.input_dropout: {low: 0.0, high: 0.6}
  network.encoder_layers: {low: 0, high: 4}
  network.graph_heads: {low: 1, high: 7}
choices:
  network.past: [1, 2, 5, 10]
  network.future: [1, 2, 5, 10]
