"""Pooled events that are hard for one engine or another. The first half is sample a."""

import numpy as np

SHAPES = ("normal", "shifted", "bump", "heavy tails", "outlier", "clusters", "ties", "copies")


def events(shape, size, dimensions, rng):
    x = rng.normal(size=(size, dimensions))
    half = size // 2
    if shape == "shifted":
        x[:half] += 0.5
    elif shape == "bump":
        x[: size // 20] = 1 + 0.01 * x[: size // 20]
    elif shape == "heavy tails":
        x = rng.standard_cauchy(x.shape)
    elif shape == "outlier":
        x[5] = 1e6
    elif shape == "clusters":
        x = 1e-3 * x + rng.normal(size=(5, dimensions))[rng.integers(5, size=size)]
    elif shape == "ties":
        x = np.round(2 * x)
    elif shape == "copies":
        x[:half] = x[half : 2 * half]
    return x
