"""Slow, obvious versions of what the fast paths compute."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist


def pooled(a, b):
    return np.concatenate([np.asarray(a, float), np.asarray(b, float)]).reshape(len(a) + len(b), -1)


def kernel_matrix(events, kernel):
    """With a zero diagonal."""
    matrix = kernel(cdist(events, events))
    np.fill_diagonal(matrix, 0)
    return matrix


def shares(matrix, in_a):
    """Williams' T_i."""
    out = np.empty(len(matrix))
    for own in (in_a, ~in_a):
        n, m = own.sum(), (~own).sum()
        rows = matrix[own]
        out[own] = rows[:, own].sum(1) / (2 * n * (n - 1)) - rows[:, ~own].sum(1) / (2 * n * m)
    return out


def statistic(matrix, in_a):
    n, m = in_a.sum(), (~in_a).sum()
    within_a = np.triu(matrix[np.ix_(in_a, in_a)], 1).sum() / (n * (n - 1))
    within_b = np.triu(matrix[np.ix_(~in_a, ~in_a)], 1).sum() / (m * (m - 1))
    return within_a + within_b - matrix[np.ix_(in_a, ~in_a)].sum() / (n * m)


def energy(a, b, kernel):
    events = pooled(a, b)
    return statistic(kernel_matrix(events, kernel), np.arange(len(events)) < len(a))


def every_statistic(a, b, kernel):
    """The observed labelling comes first."""
    matrix = kernel_matrix(pooled(a, b), kernel)
    labellings = itertools.combinations(range(len(matrix)), len(a))
    return np.array([statistic(matrix, np.isin(range(len(matrix)), z)) for z in labellings])


def centred(matrix, measure, groups=None):
    """K_ij − u_i − u_j between different groups, with u such that Σ_j measure_j K̃_ij = 0."""
    groups = np.arange(len(matrix)) if groups is None else groups
    apart = groups[:, None] != groups
    system = np.diag(apart @ measure) + apart * measure
    offsets = np.linalg.solve(system, (matrix * apart) @ measure)
    return (matrix - offsets[:, None] - offsets) * apart


def null_deviation(matrix, n, m):
    """Of T under permutations."""
    size = n + m
    squares = (centred(matrix, np.full(size, 1 / size)) ** 2).sum()
    return np.sqrt(
        squares * (size - 1) * (size - 2) / (2 * n * (n - 1) * m * (m - 1) * size * (size - 3))
    )


def weighted_form(a, b, weights_a, weights_b, kernel, groups=None):
    """The terms ½ a_i a_j K̃_ij of the weighted statistic."""
    first, second = weights_a / weights_a.sum(), weights_b / weights_b.sum()
    sizes = [1 / (w @ w) for w in (first, second)]
    measure = np.concatenate([first * sizes[0], second * sizes[1]]) / sum(sizes)
    charges = np.concatenate([first, -second])
    matrix = centred(kernel_matrix(pooled(a, b), kernel), measure, groups)
    return np.outer(charges, charges) * matrix / 2
