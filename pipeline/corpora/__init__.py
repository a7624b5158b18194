"""Corpus readers, one module per format with `Settings` and `read`, and the validation that they share."""
