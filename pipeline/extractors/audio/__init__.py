"""Audio extractors. Each plugin module defines `Settings` and `Extractor`, derived from those in `base`."""
