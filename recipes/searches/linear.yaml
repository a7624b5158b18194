# The search space of `erc tune` for a linear head.
ranges:
  lr: {low: 0.0001, high: 0.01, log: true}
  network.dropout: {low: 0.0, high: 0.6}
choices:
  class_weights: [0, 0.25, 0.5]
