"""Scoring checkpoints and analyzing their predictions."""
