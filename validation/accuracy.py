"""How far is each engine's T from the slow, obvious sum?"""

import numpy as np

import fivesigma as fs
from tests import reference
from validation import shapes
from validation.harness import Table, generator, parallel

SIZE = 6000
KERNELS = (
    fs.kernels.Gaussian(0.05),
    fs.kernels.Gaussian(1.0),
    fs.kernels.Log(),
    fs.kernels.Distance(),
)


def _errors(case):
    """Each in units of its allowance."""
    shape, dimensions = case
    x = shapes.events(shape, SIZE, dimensions, generator(shape, dimensions))
    half = SIZE // 2
    errors = []
    for kernel in KERNELS:
        matrix = reference.kernel_matrix(x, kernel)
        exact = reference.statistic(matrix, np.arange(SIZE) < half)
        allowed = max(0.01 * reference.null_deviation(matrix, half, half), 1e-5 * abs(exact))
        options = {"kernel": kernel, "scale": None, "method": fs.Asymptotic(), "rng": 1}
        results = [
            fs.energy_test(x[:half], x[half:], engine=e, **options) for e in ("dense", "fourier")
        ]
        errors.append([abs(result.statistic - exact) / allowed for result in results])
    return np.max(errors, axis=0)


def _landmark_error(case):
    kernel, dimensions, index = case
    a, b = generator(f"landmark {kernel} {dimensions}", index).normal(size=(2, 10_000, dimensions))
    options = {"kernel": kernel, "rng": index}
    exact = fs.energy_test(a, b, engine="dense", method=fs.Permutation(1), **options)
    near = fs.energy_test(a, b, engine="landmark", method=fs.Asymptotic(), **options)
    deviation = near.null_distribution.std() / near.kernel_kept**0.5
    return (near.statistic - exact.statistic) / deviation, near.kernel_kept


def run(_):
    title = "Largest error of T ÷ max(0.01 null deviations, 1e-5 T); four kernels, 1-D to 3-D"
    table = Table(title, "events", "dense", "Fourier")
    for shape in shapes.SHAPES:
        worst = np.max(parallel(_errors, [(shape, dimensions) for dimensions in (1, 2, 3)]), axis=0)
        table.row(shape, *(f"{error:.1g}" for error in worst), ok=worst.max() <= 1)
    header = ("kernel", "dimensions", "kernel kept", "predicted rms error", "measured rms error")
    table = Table("Landmark error of T in null deviations (16 toys, 1e4+1e4 events)", *header)
    gaussian = fs.kernels.Gaussian
    cases = [
        (gaussian(1), 5),
        (gaussian(0.6), 5),
        (gaussian(4), 20),
        (KERNELS[2], 5),
        (KERNELS[3], 8),
    ]
    for kernel, dimensions in cases:
        errors, kept = np.transpose(
            parallel(_landmark_error, [(kernel, dimensions, i) for i in range(16)])
        )
        predicted, measured = np.sqrt(1 - kept.mean()), np.sqrt(np.mean(errors**2))
        cells = (f"{kept.mean():.2%}", f"{predicted:.3f}", f"{measured:.3f}")
        table.row(kernel, dimensions, *cells, ok=measured <= max(0.05, 1.6 * predicted))
