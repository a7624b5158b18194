"""Dialogue networks. Each is a package that defines `Settings` and a `Network` from `Batch` to logits."""
