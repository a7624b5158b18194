"""The library: corpora, media, extractors, networks, training and reporting."""
