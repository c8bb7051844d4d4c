import numpy as np
import pytest

import fivesigma as fs
from fivesigma.kernels import Distance, Gaussian, Log
from fivesigma.pairs import fourier
from fivesigma.pairs.choice import choose_engine
from fivesigma.pairs.form import CentredForm
from fivesigma.pairs.metric import Space
from tests import reference
from validation import shapes

KERNELS = [Gaussian(0.05), Gaussian(0.7), Gaussian(50), Log(1e-4), Distance()]


def errors_in_deviations(x, kernel, name, rng):
    """Of T for the observed labels, in double precision, and for others in single."""
    size, n = len(x), len(x) // 2
    matrix = reference.kernel_matrix(x, kernel)
    engine = choose_engine(Space(x.T.copy(), 1.5, ()), kernel, name, rng)
    labels = np.column_stack([np.arange(size) < n] + [rng.permutation(size) < n for _ in range(3)])
    vectors = (labels - 0.5) * np.sqrt((size - 1) * (size - 2) / 2) / (n * (n - 1))
    form = CentredForm(engine, np.full(size, 1 / size), observed=vectors[:, 0])
    single = vectors[:, 1:].astype(np.float32)
    exact = np.array([reference.statistic(matrix, column) for column in labels.T])
    unit = np.maximum(reference.null_deviation(matrix, n, n), 1e-3 * np.abs(exact))
    by_quadratic = [vectors[:, 0] @ form.field, *form.quadratic(single)]
    by_product = [exact[0], *(single * form.apply(single)).sum(axis=0, dtype=float)]
    return np.abs(np.array([by_quadratic, by_product]) - exact) / unit, engine


@pytest.mark.parametrize("shape", shapes.SHAPES)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize(
    ("name", "dimensions"), [("dense", 5), ("fourier", 1), ("fourier", 2), ("fourier", 3)]
)
def test_against_the_full_matrix(name, dimensions, kernel, shape, rng):
    if name == "dense" and kernel == KERNELS[0]:
        kernel = Gaussian(0.3)  # the narrowest has no neighbours in 5-D
    errors, _ = errors_in_deviations(shapes.events(shape, 700, dimensions, rng), kernel, name, rng)
    assert errors.max() < 0.01


@pytest.mark.parametrize("shape", ["bump", "heavy tails", "clusters"])
@pytest.mark.parametrize("kernel", [Gaussian(0.05), Log(1e-4)], ids=repr)
def test_halved_boxes_and_nested_meshes(kernel, shape, rng, monkeypatch):
    monkeypatch.setattr(fourier, "_PIECE_COST", 2000)
    monkeypatch.setattr(fourier, "_NEIGHBOUR_FLOOR", {2: 25.0})
    monkeypatch.setattr(fourier, "_LARGEST_MESH", 20_000)
    errors, engine = errors_in_deviations(
        shapes.events(shape, 1500, 2, rng), kernel, "fourier", rng
    )
    assert errors.max() < 0.01
    assert shape == "clusters" or len(engine._meshes) + len(engine._direct) > 1


@pytest.mark.parametrize("shape", ["normal", "outlier", "ties"])
@pytest.mark.parametrize("kernel", [Gaussian(1.5), Gaussian(50), Distance()], ids=repr)
def test_landmarks_reach_their_aim(kernel, shape, rng):
    errors, engine = errors_in_deviations(
        shapes.events(shape, 3400, 4, rng), kernel, "landmark", rng
    )
    assert errors.max() < 0.1
    assert engine.rank < 1024


def test_landmarks_in_many_dimensions_reach_their_aim(rng):
    x = shapes.events("shifted", 3400, 12, rng)
    errors, engine = errors_in_deviations(x, Gaussian(4), "landmark", rng)
    assert engine._may_multiply
    assert errors[:, 1:].max() < 0.1


def test_landmarks_say_how_much_they_kept(rng):
    x, kernel = rng.normal(size=(3400, 6)), Gaussian(0.6)
    engine = choose_engine(Space(x.T.copy(), 2.4, ()), kernel, "landmark", rng)
    measure = np.full(len(x), 1 / len(x))
    whole = reference.centred(reference.kernel_matrix(x, kernel), measure)
    missed = whole - reference.centred(engine.apply(np.eye(len(x), dtype=np.float32)), measure)
    assert np.linalg.norm(missed) / np.linalg.norm(whole) <= 1.1 * engine.kernel_error
    assert 0.1 < engine.kernel_error < 1


@pytest.mark.parametrize("sizes", [(12_000, 12_000), (2000, 22_000)])
@pytest.mark.parametrize(("name", "dimensions"), [("fourier", 2), ("landmark", 4)])
@pytest.mark.parametrize("kernel", [Gaussian(1), Distance()], ids=repr)
def test_the_shortcuts_for_large_samples_keep_the_statistic(kernel, name, dimensions, sizes, rng):
    a, b = (rng.normal(size=(n, dimensions)) for n in sizes)
    b[7] = 1e6
    options = {"kernel": kernel, "rng": 1}
    quick = fs.energy_test(a, b, method=fs.Asymptotic(), engine=name, **options)
    full = fs.energy_test(a, b, method=fs.Permutation(1), engine="dense", **options)
    allowed = 0.1 if name == "landmark" else 0.01
    assert abs(quick.statistic - full.statistic) < allowed * quick.null_distribution.std()


def test_the_engine_follows_size_and_intrinsic_dimension(rng):
    def engine(a, b):
        return fs.energy_test(a, b, kernel=Gaussian(2), method=fs.Permutation(1)).engine

    assert engine(*rng.normal(size=(2, 300, 2))) == "dense"
    assert engine(*rng.normal(size=(2, 20_000, 2)) @ rng.normal(size=(2, 6))) == "fourier"
    assert engine(*rng.normal(size=(2, 20_000, 5))) == "landmark"


def test_an_outlier_does_not_blow_up_the_mesh(rng):
    x = shapes.events("outlier", 50_000, 2, rng)
    engine = choose_engine(Space(x.T.copy(), 1.4, ()), Gaussian(0.2), "fourier", rng)
    assert sum(mesh.cells for mesh in engine._meshes) < 50_000
