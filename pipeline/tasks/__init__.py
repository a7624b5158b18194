"""Task definitions, splits, problem types and metrics."""
