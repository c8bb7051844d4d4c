"""Samples that do not fit in memory."""
