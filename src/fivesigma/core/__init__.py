"""Samples, results, significances, seeds, errors and threads."""
