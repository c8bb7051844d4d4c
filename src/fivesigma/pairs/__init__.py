"""Kernels, and the engines that sum them over pairs of events."""
