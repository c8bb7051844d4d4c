from importlib.util import find_spec

import array_api_strict
import numpy as np
import pytest

import fivesigma as fs

KERNELS = [
    fs.kernels.Gaussian(0.7),
    fs.kernels.Gaussian(1e3),
    fs.kernels.Log(),
    fs.kernels.Distance(),
]


@pytest.mark.parametrize("engine", ["dense", "landmark"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_gpu_code_gives_the_cpus_draws_on_a_strict_array_library(kernel, engine, rng):
    a, b = rng.normal(size=(2, 600, 4)).round(1)
    a[0] = 1e5
    options = {"kernel": kernel, "engine": engine, "method": fs.Permutation(99), "rng": 1}
    ours = fs.energy_test(a, b, **options)
    theirs = fs.energy_test(a, b, device=array_api_strict, **options)
    allowed = 2e-3 * ours.null_distribution.std()
    assert theirs.statistic == pytest.approx(ours.statistic, abs=allowed)
    assert theirs.null_distribution == pytest.approx(ours.null_distribution, abs=allowed)


def test_weights_maps_and_other_libraries_arrays(rng):
    a, b, w = rng.normal(size=(400, 2)), rng.normal(size=(400, 2)), rng.normal(1, 0.5, 400)
    foreign = fs.Sample(array_api_strict.asarray(a), weights=array_api_strict.asarray(w))
    theirs = fs.locate(foreign, array_api_strict.asarray(b), device=array_api_strict, rng=1)
    assert theirs.pvalues == pytest.approx(
        fs.locate(fs.Sample(a, weights=w), b, rng=1).pvalues, abs=0.003
    )


@pytest.mark.skipif(bool(find_spec("cupy") or find_spec("nvidia")), reason="there may be a GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error():
    with pytest.raises(fs.InputError, match="needs a GPU"):
        fs.energy_test([1, 2], [3, 4], device="cuda")


def test_what_cannot_run_there_is_refused():
    with pytest.raises(fs.InputError, match="built-in"):
        fs.energy_test([1, 2], [3, 4], kernel=np.negative, device=array_api_strict)
    with pytest.raises(fs.InputError, match="is unknown"):
        fs.energy_test([1, 2], [3, 4], device="tpu")
