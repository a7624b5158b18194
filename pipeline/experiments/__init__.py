"""Ablation studies and hyperparameter search on cached features."""
