"""Against the CPU: on array-api-strict everywhere, and on CuPy and PyTorch where there is a GPU."""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module
from multiprocessing import get_context

import array_api_strict
import numpy as np
import pytest

import fivesigma as fs
from fivesigma.cli.main import main
from fivesigma.pairs.device import Device, find_device

KERNELS = [
    fs.kernels.Gaussian(0.7),
    fs.kernels.Gaussian(1e3),
    fs.kernels.Log(),
    fs.kernels.Distance(),
]
# In null deviations. The landmarks' whitening magnifies the rounding of either side.
ALLOWED = {"dense": 1e-4, "landmark": 2e-3}


@cache
def has_gpu(library):
    """Asked of the library, so that a fault in finding the GPU fails and does not skip."""
    try:
        return import_module(library).cuda.is_available()
    except ImportError, RuntimeError:
        return False


def usable(library):
    if not has_gpu(library):
        pytest.skip(f"no GPU through {library}")
    return library


@pytest.fixture(params=["cupy", "torch"])
def gpu(request):
    return usable(request.param)


@pytest.fixture(params=["strict", "cupy", "torch"])
def device(request):
    return array_api_strict if request.param == "strict" else usable(request.param)


@pytest.fixture
def size(device):
    """Of each sample: enough for whole tiles and ragged ones."""
    return 600 if device is array_api_strict else 4601


def assert_same_draws(a, b, device, engine, **options):
    options = {"engine": engine, "method": fs.Permutation(99), "rng": 1} | options
    cpu, other = (fs.energy_test(a, b, device=each, **options) for each in (None, device))
    allowed = ALLOWED[engine] * cpu.null_distribution.std()
    assert other.statistic == pytest.approx(cpu.statistic, abs=allowed, rel=1e-6)
    assert other.null_distribution == pytest.approx(cpu.null_distribution, abs=allowed)
    assert other.pvalue == pytest.approx(cpu.pvalue, abs=0.0101)  # one draw may be a near tie


@pytest.mark.parametrize("engine", ALLOWED)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_draws_with_ties_and_an_outlier(kernel, engine, device, size, rng):
    a, b = rng.normal(size=(2, size, 4)).round(1)
    a[0] = 1e5
    assert_same_draws(a, b, device, engine, kernel=kernel)


@pytest.mark.parametrize("engine", ALLOWED)
@pytest.mark.parametrize(
    "case", ["plain", "signed", "exchangeable", "groups", "sentinels", "unequal", "20-D", "copies"]
)
def test_draws_for_each_kind_of_sample(case, engine, device, size, rng):
    a, b = rng.normal(size=(2, size, 20 if case == "20-D" else 4))
    options = {"kernel": [fs.kernels.Gaussian(2.0), fs.kernels.Log()]}
    if case == "signed":
        a = fs.Sample(a, weights=rng.normal(1, 1, size))
        options["method"] = fs.Multiplier(99)
    if case == "exchangeable":
        a, b = (fs.Sample(x, weights=rng.exponential(size=size)) for x in (a, b))
        options["exchangeable"] = True
    if case == "groups":
        a, b = (fs.Sample(x, groups=rng.integers(size // 2, size=size)) for x in (a, b))
    if case == "sentinels":
        a[::20, 1] = b[::20, 1] = -999_999
    if case == "unequal":
        a, b = np.vstack([a, b[size // 10 :]]), b[: size // 10]
    if case == "copies":
        a, b = a[rng.integers(50, size=(2, size))]
    for kernel in options.pop("kernel"):
        assert_same_draws(a, b, device, engine, kernel=kernel, **options)


@pytest.mark.parametrize("dimensions", [5, 11])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_draws_by_the_compiled_formulas_of_large_samples(
    kernel, dimensions, device, size, rng, monkeypatch
):
    monkeypatch.setattr(type(find_device(device)), "fused_pairs", 0)
    a, b = rng.normal(size=(2, size, dimensions)).round(1)
    assert_same_draws(a, b, device, "dense", kernel=kernel)


def test_a_kernel_too_narrow_for_any_pair_finds_nothing(device, size, rng):
    a, b = rng.normal(size=(2, size, 30))
    options = {"kernel": fs.kernels.Gaussian(0.2), "method": fs.Permutation(99), "rng": 1}
    assert fs.energy_test(a, b, device=device, **options).pvalue == 1


@pytest.mark.parametrize("dimensions", [2, 5])
def test_the_default_scan_picks_the_cpus_engines(dimensions, device, size, rng):
    a, b = rng.normal(size=(2, size, dimensions))
    cpu, other = (fs.energy_test(a, b + 0.03, device=each, rng=1) for each in (None, device))
    assert [(x.width, x.engine) for x in other.scan] == [(x.width, x.engine) for x in cpu.scan]
    expected = pytest.approx([x.local_sigma for x in cpu.scan], abs=0.01)
    assert [x.local_sigma for x in other.scan] == expected
    assert other.sigma == pytest.approx(cpu.sigma, abs=0.1)


@pytest.mark.parametrize("engine", ALLOWED)
def test_a_far_tail(engine, device, size, rng):
    a, b = rng.normal(size=(2, size, 4))
    options = {"kernel": fs.kernels.Gaussian(2.0), "engine": engine, "method": fs.Tilted(0.2)}
    b = b - b.mean(axis=0) + a.mean(axis=0) + 5 / size**0.5
    cpu, other = (fs.energy_test(a, b, device=each, rng=1, **options) for each in (None, device))
    assert other.sigma > 5
    assert other.method == "tilted"
    assert other.log_pvalue == pytest.approx(cpu.log_pvalue, abs=3 * 0.2 * 2**0.5)


@pytest.mark.parametrize("engine", ALLOWED)
@pytest.mark.parametrize("case", ["plain", "signed", "groups"])
def test_maps(case, engine, device, size, rng):
    a, b = rng.normal(size=(2, size, 4))
    a[: size // 10] = rng.normal(1, 0.3, (size // 10, 4))
    weights = rng.normal(1, 0.5, size) if case == "signed" else None
    a = fs.Sample(a, weights=weights, groups=np.arange(size) // 2 if case == "groups" else None)
    options = {"kernel": [fs.kernels.Gaussian(1.0), fs.kernels.Distance()], "engine": engine}
    cpu, other = (fs.locate(a, b, device=each, rng=1, **options) for each in (None, device))
    assert other.kernel == cpu.kernel
    assert other.pvalues == pytest.approx(cpu.pvalues, abs=0.0051)
    allowed = ALLOWED[engine] * cpu.contributions.std()
    assert other.contributions == pytest.approx(cpu.contributions, abs=allowed)


def test_small_memory_changes_no_draw(device, size, rng, monkeypatch):
    monkeypatch.setattr(Device, "batch_values", 2 * size * 40)
    a, b = rng.normal(size=(2, size, 4))
    assert_same_draws(a, b, device, "dense", kernel=KERNELS[0])
    options = {"kernel": KERNELS[0], "method": fs.Permutation(99), "rng": 1}
    cpu, other = (fs.locate(a, b, device=each, **options) for each in (None, device))
    assert other.pvalues == pytest.approx(cpu.pvalues, abs=0.0101)


def test_kernels_on_the_device_and_on_a_mesh_in_one_scan(device, rng):
    a, b = rng.normal(size=(2, 600, 1))
    options = {"kernel": [fs.kernels.Log(), KERNELS[0]], "method": fs.Permutation(99), "rng": 1}
    cpu, other = (fs.energy_test(a, b, device=each, **options) for each in (None, device))
    assert [x.engine for x in other.scan] == ["dense", "fourier"]
    assert other.pvalue == pytest.approx(cpu.pvalue, abs=0.0101)


def test_the_librarys_arrays_are_taken_as_input(device, rng):
    a, b, w, ids = *rng.normal(size=(2, 100, 2)), rng.normal(1, 0.5, 100), np.arange(100) // 2
    put = find_device(device).put
    theirs = fs.energy_test(fs.Sample(put(a), weights=put(w), groups=put(ids)), put(b), rng=1)
    assert theirs.pvalue == fs.energy_test(fs.Sample(a, weights=w, groups=ids), b, rng=1).pvalue
    columns = fs.energy_test({"x": put(a[:, 0])}, {"x": put(b[:, 0])}, rng=1)
    assert columns.pvalue == fs.energy_test(a[:, 0], b[:, 0], rng=1).pvalue


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_networks_output_is_taken_as_input(dtype, rng):
    torch = import_module(usable("torch"))
    a, b = torch.tensor(rng.normal(size=(2, 100, 2)), dtype=getattr(torch, dtype), device="cuda")
    expected = fs.energy_test(*(x.double().cpu().numpy() for x in (a, b)), rng=1)
    assert fs.energy_test(a.requires_grad_(), b, rng=1).pvalue == expected.pvalue


@pytest.mark.parametrize("engine", ALLOWED)
def test_large_unequal_samples(engine, gpu, rng):
    """Long sums of two values, one rare, are where single precision drifts."""
    b = rng.normal(size=(90_000 if engine == "dense" else 900_000, 5))
    a = rng.normal(size=(len(b) // 9, 5))
    assert_same_draws(a, b, gpu, engine, kernel=fs.kernels.Distance())


def test_spawned_workers_give_the_same_draws_and_forked_ones_a_clear_error(gpu, rng):
    a, b = rng.normal(size=(2, 600, 4))
    options = {"kernel": KERNELS[0], "method": fs.Permutation(3000), "device": gpu, "rng": 1}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        spread = fs.energy_test(a, b, executor=pool, **options)
    assert np.array_equal(
        spread.null_distribution, fs.energy_test(a, b, **options).null_distribution
    )
    forked = ProcessPoolExecutor(1, get_context("fork"))
    with forked, pytest.raises(fs.InputError, match="after a fork"):
        fs.energy_test(a, b, executor=forked, **options)


def test_the_command_takes_whichever_library_there_is(gpu, rng, tmp_path, capsys, monkeypatch):
    other = {"cupy": "torch", "torch": "cupy"}[gpu]
    monkeypatch.setitem(sys.modules, f"array_api_compat.{other}", None)
    paths = [str(tmp_path / f"{name}.npy") for name in "ab"]
    for path in paths:
        np.save(path, rng.normal(size=(1500, 4)))
    pvalues = []
    for place in ("cpu", "cuda"):
        assert main(["energy", *paths, "--device", place, "--seed", "1", "--json"]) == 0
        pvalues.append(json.loads(capsys.readouterr().out)["pvalue"])
    assert pvalues[1] == pytest.approx(pvalues[0], rel=0.02)


def test_tf32_is_refused(gpu):
    switch = {"cupy": "CUPY_TF32", "torch": "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"}[gpu]
    code = f"import fivesigma as fs; fs.energy_test([1, 2], [3, 4], device={gpu!r})"
    ended = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {switch: "1"}, capture_output=True, text=True
    )
    assert "switch TF32 off" in ended.stderr


@pytest.mark.parametrize("call", [fs.energy_test, fs.locate])
def test_a_full_gpu_is_a_clear_error(call, gpu, rng):
    library = import_module(gpu)
    if gpu == "cupy":
        pool = library.get_default_memory_pool()
        empty, limit = pool.free_all_blocks, lambda share: pool.set_limit(fraction=share)
    else:
        empty, limit = library.cuda.empty_cache, library.cuda.set_per_process_memory_fraction
    empty()
    limit(0.002)
    try:
        with pytest.raises(fs.InputError, match="GPU is out of memory"):
            call(*rng.normal(size=(2, 10_000, 4)), engine="dense", device=gpu)
    finally:
        limit(1.0)


def test_asking_for_a_missing_gpu_is_a_clear_error(monkeypatch):
    for library in ("cupy", "torch"):
        monkeypatch.setitem(sys.modules, f"array_api_compat.{library}", None)
    with pytest.raises(fs.InputError, match="needs a GPU"):
        fs.energy_test([1, 2], [3, 4], device="cuda")


def test_what_cannot_run_there_is_refused():
    with pytest.raises(fs.InputError, match="built-in"):
        fs.energy_test([1, 2], [3, 4], kernel=np.negative, device=array_api_strict)
    with pytest.raises(fs.InputError, match="runs on the CPU"):
        fs.energy_test([1, 2], [3, 4], engine="fourier", device=array_api_strict)
    for unknown in ("tpu", "cuda:1", 0):
        with pytest.raises(fs.InputError, match="is unknown"):
            fs.energy_test([1, 2], [3, 4], device=unknown)
