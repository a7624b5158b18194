"""The HTML report, the face contact sheet, and the templates for pages and DVC plots."""
