from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import fivesigma as fs


def saved(folder, name, events, weights=None):
    """In one ROOT file and two Parquet files."""
    columns = [f"x{k}" for k in range(events.shape[1])]
    table = dict(zip(columns, events.T, strict=True)) | ({} if weights is None else {"w": weights})
    first, *others = ({key: x[part::3].copy() for key, x in table.items()} for part in range(3))
    with uproot.recreate(folder / f"{name}0.root") as file:
        file["tree"] = first
    for part, each in enumerate(others, 1):
        pq.write_table(pa.table(each), folder / f"{name}{part}.parquet")
    return fs.Files(
        folder / f"{name}?.*", columns=columns, weights=None if weights is None else "w"
    )


def events(kind, count, rng):
    if kind == "dalitz":
        return fs.datasets.dalitz(count, rng=rng).values
    if kind == "heavy tails":
        return rng.standard_t(2, (count, 2))
    return rng.normal(size=(count, {"line": 1, "weighted": 2, "cube": 3, "five": 5}[kind]))


@pytest.mark.parametrize("kind", ["line", "dalitz", "heavy tails", "weighted", "cube", "five"])
def test_the_statistic_is_the_one_in_memory(kind, tmp_path, rng):
    a, b = events(kind, 80_000, rng), events(kind, 150_000, rng)
    weights = rng.choice([1.0, 2.0, -0.5], len(b)) if kind == "weighted" else None
    options = {
        "kernel": fs.kernels.Gaussian(2.0 if kind == "five" else 0.4),
        "scale": a.std(axis=0).clip(max=1),
        "rng": 1,
    }
    whole = fs.energy_test(a, fs.Sample(b, weights=weights), **options)
    streamed = fs.stream_test(saved(tmp_path, "a", a), saved(tmp_path, "b", b, weights), **options)
    allowed = (0.15 if kind == "five" else 0.003) * whole.null_distribution.std()
    assert streamed.statistic == pytest.approx(whole.statistic, abs=allowed)
    assert streamed.sigma == pytest.approx(whole.sigma, abs=0.3 if kind == "five" else 0.1)
    assert (streamed.n_b, streamed.effective_n_b) == pytest.approx((whole.n_b, whole.effective_n_b))


def test_the_default_scan_on_an_executor(tmp_path, rng):
    a, b = (fs.datasets.dalitz(100_000, phase=phase, rng=rng).values for phase in (0, 8))
    files, whole = (saved(tmp_path, "a", a), saved(tmp_path, "b", b)), fs.energy_test(a, b, rng=1)
    with ThreadPoolExecutor(2) as pool:
        streamed = fs.stream_test(*files, rng=1, executor=pool)
    assert streamed.scales == pytest.approx(whole.scales, rel=1e-9)
    assert streamed.sigma == pytest.approx(whole.sigma, abs=0.15)
    assert streamed.to_json() == fs.stream_test(*files, rng=1).to_json()


def test_small_files_are_tested_in_memory_and_unsafe_input_is_refused(tmp_path, rng):
    a, b = rng.normal(size=(300, 1)), rng.normal(size=(90_000, 1))
    small, large = saved(tmp_path, "a", a), saved(tmp_path, "b", b)
    assert fs.stream_test(small, small, rng=1).engine == "dense"
    with pytest.raises(fs.InputError, match="300 effective events"):
        fs.stream_test(small, large)
    with pytest.raises(fs.InputError, match="heavy weights"):
        fs.stream_test(saved(tmp_path, "c", b, np.append(np.ones(89_999), 100)), large)


def test_weights_that_undersample_a_region_are_damped_as_in_memory(tmp_path, rng):
    a, b = rng.normal(0, 1.6, (100_000, 1)), rng.normal(size=(150_000, 1))
    weights = np.exp(b[:, 0] ** 2 / 2 * (1 - 1 / 1.6**2))
    options = {"kernel": fs.kernels.Gaussian(0.5), "scale": None, "rng": 1}
    whole = fs.energy_test(a, fs.Sample(b, weights=weights), **options)
    streamed = fs.stream_test(saved(tmp_path, "a", a), saved(tmp_path, "b", b, weights), **options)
    assert streamed.statistic == pytest.approx(
        whole.statistic, abs=0.1 * whole.null_distribution.std()
    )
    assert (streamed.notes[0], streamed.n_b) == (whole.notes[0], whole.n_b)


def test_a_file_that_is_there_twice_is_refused(tmp_path, rng):
    a, b = rng.normal(size=(2, 100_000, 2))
    with pytest.raises(fs.InputError, match="sample b has copies"):
        fs.stream_test(saved(tmp_path, "a", a), saved(tmp_path, "b", np.vstack([b, b[:5000]])))
