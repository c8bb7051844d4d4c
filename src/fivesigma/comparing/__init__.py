"""Comparing two ntuples: every variable, all of them jointly, and one verdict."""
