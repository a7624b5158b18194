"""Devices, executors, the work cache, fingerprints and pretrained models."""
