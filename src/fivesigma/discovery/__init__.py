"""The significance of a signal."""
