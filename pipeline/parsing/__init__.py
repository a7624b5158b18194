"""Parsers for tables, subtitles, timestamps and speaker names."""
