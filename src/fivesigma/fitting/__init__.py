"""Models and fits."""
