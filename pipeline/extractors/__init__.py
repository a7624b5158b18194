"""Feature extraction: `extract.extract_features`, and one package of extractor plugins per modality."""
