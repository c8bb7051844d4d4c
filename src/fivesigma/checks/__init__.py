"""Checks of estimates and of tests: the bootstrap, and uniformity of p-values."""
