"""Null distributions: from a statistic to its p-value."""
