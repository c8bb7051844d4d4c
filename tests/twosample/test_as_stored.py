"""Precision, event numbers and strays, as real files have them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fivesigma as fs
from validation import fit_models

SIZE = 5000
MASSES = np.array([0.13957039, 0.493677, 0.93827208])


def masses(rng, shares=None):
    return rng.choice(MASSES, SIZE, p=shares)


def hits(rng, chance=0.7):
    return rng.binomial(12, chance, SIZE) / rng.integers(12, 16, SIZE)


def joined(x, share=0.5):
    return np.where(np.arange(len(x)) < share * len(x), x, x.round(1))


# Each makes a and b, which differ if `k` is 1.
STORED = {
    "masses to 5 decimals": lambda r, k: (
        masses(r).round(5),
        masses(r, [0.5, 0.3, 0.2] * k or None),
    ),
    "ratios to 6 decimals": lambda r, k: (hits(r).round(6), hits(r, 0.7 + 0.05 * k)),
    "ratios to 3 decimals": lambda r, k: (hits(r).round(3), hits(r, 0.7 + 0.05 * k)),
    "the last bit": lambda r, k: (r.poisson(4, SIZE) * 0.1, r.poisson(4 + k, SIZE) / 10),
    "17 values": lambda r, k: (r.normal(0, 0.22, SIZE).round(1), r.normal(k / 20, 0.22, SIZE)),
    "half rounded": lambda r, k: (joined(r.normal(size=20_000)), r.normal(k / 5, 1, 20_000)),
    "100 not rounded": lambda r, k: (
        joined(r.normal(size=20_000), 0.005),
        r.normal(k / 5, 1, 20_000),
    ),
    "one filled in": lambda r, k: (
        np.append(r.normal(size=20_000).round(1), 0.123),
        r.normal(k / 5, 1, 20_000),
    ),
}


@pytest.mark.parametrize("test", [fs.ks_test, fs.compare])
@pytest.mark.parametrize("case", STORED)
def test_precision_neither_makes_nor_hides_a_difference(case, test, rng):
    assert test(*STORED[case](rng, 0), rng=1).pvalue > 1e-3
    assert test(*STORED[case](rng, 1)[::-1], rng=1).sigma > 5


@pytest.mark.parametrize("test", [fs.energy_test, fs.compare])
@pytest.mark.parametrize("short", [0.1057, np.float32(0.105658)])
def test_a_constant_in_fewer_digits_is_the_same(short, test, rng):
    a, b = ({"m": np.full(300, m), "x": rng.normal(size=300)} for m in (short, 0.105658))
    assert test(a, b, rng=1).pvalue > 1e-3


@pytest.mark.parametrize("bins", [None, 18])
@pytest.mark.parametrize(
    "mixed",
    [
        lambda t, q: np.append(q, 0.123),
        lambda t, q: np.append(q[10:], t[:10]),
        lambda t, q: np.append(q[::2], t[1::2].round(1)),
        lambda t, q: np.append(q[::2], t[1::2]),
    ],
    ids=["one", "ten", "two steps", "half"],
)
def test_a_fit_of_mixed_precision(mixed, bins, rng):
    model = fs.Model(fit_models.falling, [(0, 9)], {"tau": 1})
    t = model.generate(200_000, rng=rng)
    fit = fs.fit(model, mixed(t, np.round(2 * t) / 2), bins=bins)
    assert fit.values["tau"] == pytest.approx(1, abs=4 * fit.errors["tau"])


@pytest.mark.parametrize("finer", [lambda x: x[:1], lambda x: x, lambda x: x.round(2)])
def test_goodness_of_fit_of_mixed_precision(finer, rng):
    x = np.append(rng.normal(50, 1, 20_000).round(1), finer(rng.normal(50, 1, 20_000)))
    assert fs.gof_test(x, stats.norm(50, 1), test="chi2", rng=1).pvalue > 1e-3
    assert fs.gof_test(x, stats.norm(50, 1.1), test="chi2", rng=1).sigma > 5


def candidates(rng, first=0, events=1000):
    event = np.repeat(np.arange(events), 4)
    x, y = rng.normal(size=(2, events))[:, event] + 0.05 * rng.normal(size=(2, 4 * events))
    return pd.DataFrame({"event": first + event, "x": x, "y": y})


def from_file(table, path):
    table.to_parquet(path)
    return fs.read(path, columns=["x", "y"], cut="x > -2")


@pytest.mark.parametrize(
    "chosen",
    [
        lambda table, path: fs.Sample(table, columns=["x", "y"]),
        lambda table, path: table.set_index("event").rename_axis("entry"),
        from_file,
    ],
    ids=["columns", "index", "file"],
)
def test_event_numbers_group_rows_though_they_are_no_column(chosen, rng, tmp_path):
    a, b = (chosen(candidates(rng, k), tmp_path / f"{k}.parquet") for k in (0, 10**6))
    for result in (fs.energy_test(a, b, rng=1), fs.compare(a, b, columns=["x"], rng=1)):
        assert result.pvalue > 1e-3
        assert "were taken as one group" in str(result.notes)


def test_a_fit_groups_an_events_rows_only_if_they_are_alike(rng):
    table, model = candidates(rng), fs.Model(stats.norm(0, 1), fs.Box({"x": (-9, 9)}))
    fit = fs.fit(model, table)
    assert fit.errors["loc"] == pytest.approx(1000**-0.5, rel=0.1)
    assert fs.gof_test(table, fit, rng=1).pvalue > 1e-3
    assert not fs.fit(model, table.assign(x=rng.normal(size=4000))).notes


def test_a_constant_of_the_run_makes_no_groups(rng):
    a = {"energy": rng.choice(rng.normal(30, 5, 30), SIZE), "y": rng.normal(size=SIZE)}
    b = {"energy": rng.normal(30, 5, SIZE), "y": rng.normal(0.3, 1, SIZE)}
    assert fs.energy_test(a, b, rng=1).sigma > 5


def test_the_discriminator_of_sweights_is_left_out(rng):
    def events(signal, background):
        m = np.append(rng.normal(0.5, 0.05, signal), rng.random(background))
        return {"m": m, "t": rng.exponential(np.repeat([1, 3], [signal, background]))}

    data = events(1000, 3000)
    weights = fs.barlow_weights(data["m"], stats.norm(0.5, 0.05), stats.uniform(), 1 / 3)
    result = fs.energy_test(fs.Sample(data, weights=weights), events(3000, 0), rng=1)
    assert (result.columns, result.pvalue > 1e-3) == (("t",), True)


@pytest.mark.parametrize("column", range(12))
def test_the_default_bins_cut_every_column(column, rng):
    a, b = rng.normal(size=(2, 2000, 12))
    a[:, column] += 3
    assert fs.chi2_test(a, b, rng=1).sigma > 5


def test_windows_beyond_the_events_are_refused(rng):
    m = np.append(rng.normal(0.5, 0.04, 2000), rng.uniform(0.3, 0.7, 8000))
    with pytest.raises(fs.InputError, match="span"):
        fs.barlow_weights(m, rng.normal(0.5, 0.04, 20_000), rng.random(20_000))
    with pytest.raises(fs.InputError, match="span only"):
        fs.subtract_sidebands(m, m, signal=(0.4, 0.6), sidebands=[(0.2, 0.35), (0.65, 0.8)])


def streamed(tmp_path, *tables, **options):
    for name, table in zip("ab", tables, strict=True):
        pd.DataFrame(table).to_parquet(tmp_path / f"{name}.parquet")
    files = (fs.Files(tmp_path / f"{name}.parquet", columns="x", **options) for name in "ab")
    return fs.stream_test(*files, rng=1)


@pytest.mark.parametrize("weights", [None, "w"])
def test_streaming_counts_sentinels(weights, rng, tmp_path):
    a, b = ({"x": rng.normal(size=600_000), "w": rng.uniform(0.8, 1, 600_000)} for _ in "ab")
    a["x"][:60] = 999
    assert streamed(tmp_path, a, b, weights=weights).sigma > 5
    b["x"][:70] = 999
    assert streamed(tmp_path, a, b, weights=weights).pvalue > 1e-3


def test_streaming_refuses_what_it_cannot_cure(rng, tmp_path):
    with pytest.raises(fs.InputError, match="one event number"):
        streamed(tmp_path, candidates(rng), candidates(rng))
    a, b = rng.exponential(size=(2, 100_000))
    with pytest.raises(fs.InputError, match="fewer digits"):
        streamed(tmp_path, {"x": a.round(1)}, {"x": b})
