"""The trainer, and the training, inference and checkpoints of dialogue networks."""
