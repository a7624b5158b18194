"""Datasets, labeled batches and feature normalization."""
