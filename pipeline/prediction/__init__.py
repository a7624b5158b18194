"""Inference on new tables, subtitles and recordings with a trained run."""
