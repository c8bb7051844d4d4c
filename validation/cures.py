"""Each automatic cure, both ways: it must make no difference, and it must hide none."""

from functools import partial

import hist
import numpy as np
from scipy import stats

import fivesigma as fs
from validation.harness import UNLIKELY, Table, covers, toys

GROSS = fs.pvalue(5)


def weighted_to(width, rng, size=2000, shift=0.0):
    """A unit Gaussian, weighted to another."""
    x = rng.normal(size=size)
    return fs.Sample(x, weights=np.exp(x * x / 2 - ((x - shift) / width) ** 2 / 2))


def trending(rng, width=1.15, shift=0.0, share=0.0, value=-999.0, smear=0.0):
    data = rng.normal(shift, width, 2000)
    count = round(share * len(data))
    data[:count] = value + smear * rng.random(count)
    return data, weighted_to(width, rng, shift=shift)


def steep_spectrum(rng, share=0.0):
    """A long tail, which the simulation hardly reaches."""
    data, x = rng.pareto(2, 2000) + 1, rng.pareto(4, 2000) + 1
    data[: round(share * len(data))] = -1
    return data, fs.Sample(x, weights=x**2)


def sentinels(rng, counts=(0.01, 0.01), value=-999.0, sizes=(2000, 2000), weights=None):
    a, b = (
        np.where(rng.random(n) < share, value, rng.normal(size=n))
        for n, share in zip(sizes, counts, strict=True)
    )
    return a, fs.Sample(b, weights=weights and weights(rng, len(b)))


def signed(rng, size):
    return rng.normal(1, 0.7, size)


def few_against_many(rng, spread, size=20, shift=0.0):
    weights = rng.lognormal(0, spread, 3000)
    return rng.normal(shift, 1, size), fs.Sample(rng.normal(size=3000), weights=weights)


def rare_heavy(rng):
    weights = np.append(np.ones(5000), np.full(30, 37.0))
    return rng.normal(size=5000), fs.Sample(rng.normal(size=len(weights)), weights=weights)


def few_against_a_trend(rng, width):
    return rng.normal(0, width, 20), weighted_to(width, rng, 3000)


def copied(rng, share=0.02, dimensions=6, decimals=15, shift=0.0, size=400):
    def one(centre):
        x = rng.normal(centre, 1, (size, dimensions)).round(decimals)
        return np.vstack([x, x[: round(share * size)]])

    return one(0.0), one(shift)


def stuck(rng, values):
    a, b = rng.normal(size=(2, 1000, 3))
    a[:300] = np.repeat(rng.normal(size=(values, 3)), 300 // values, axis=0)
    return a, b


def overflowing(rng, extra=0):
    x = np.append(rng.normal(size=5000), np.full(extra, 9))
    return hist.Hist.new.Reg(30, -2, 2).Double().fill(x), stats.norm(0, 1)


def candidates(rng, numbered, shift=0.0):
    """One to four rows for each event, which share one variable or only their number."""

    def one(centre, first):
        event = np.repeat(np.arange(200), rng.integers(1, 5, 200))
        x, y = rng.normal(centre, 1, (2, 200))[:, event]
        table = {"met": x + 0.1 * numbered * rng.normal(size=len(x))}
        table["pt"] = y + 0.1 * rng.normal(size=len(y))
        return table | ({"eventNumber": first + event} if numbered else {})

    return one(0.0, 0), one(shift, 100)


def two_muons(rng):
    """Each event gives one row to each sample, back to back."""
    x = rng.normal(size=(300, 2))
    sides = (x, -0.9 * x + 0.19**0.5 * rng.normal(size=x.shape))
    return tuple({"x": z[:, 0], "y": z[:, 1], "event": np.arange(300)} for z in sides)


def ratios(rng, highest=(30, 30)):
    """Few possible values, on no grid: their ties are no copies."""
    return tuple(rng.integers(1, n, 2000) / rng.integers(1, 30, 2000) for n in highest)


def cut_after_rounding(rng, keep, slope=5.0, pile=0.0):
    a, b = (15 + rng.exponential(scale, 100_000) for scale in (slope, 5.0))
    a = np.where(rng.random(len(a)) < pile, 20.0, a.round(1))
    return a[keep(a)], b[keep(b)]


def above(x):
    return x > 20


def from_20_with_a_crack(x):
    return (x >= 20) & (np.abs(x - 24) > 1)


def to_digits(rng, shift=0.0):
    a, b = rng.lognormal(2.3, 0.4, (2, 20_000))
    step = 10.0 ** (np.floor(np.log10(a)) - 1)
    return np.round(a / step) * step, b + shift


def lost_bits(rng, gain):
    return gain * rng.integers(0, 200, 5000), gain * (4 * rng.integers(0, 50, 5000) + 2)


def numbered(rng, shift=0.0):
    return tuple(
        {
            "x": rng.normal(centre, 1, 300),
            "run": np.full(300, first),
            "n": rng.permutation(300) + first,
        }
        for centre, first in ((0.0, 0), (shift, 1000))
    )


def sorted_counts(rng):
    """Whole numbers that rise in one table are no counter."""
    x, y = rng.normal(size=(2, 60))
    low, high = rng.integers(0, 10**6, (2, 60))
    return {"x": x, "adc": np.sort(low)}, {"x": y, "adc": high + 10**6}


def holed(rng, shares=(0.2, 0.2), shift=0.0):
    return tuple(
        {"x": np.where(rng.random(400) < share, np.nan, rng.normal(centre, 1, 400))}
        for share, centre in zip(shares, (0.0, shift), strict=True)
    )


def grouped_flags(rng, shares=(0.2, 0.2)):
    def one(share, first):
        event = np.repeat(np.arange(500), rng.integers(1, 4, 500))
        return fs.Sample((rng.random(500) < share)[event], groups=first + event)

    return one(shares[0], 0), one(shares[1], 500)


def huge_histograms(rng, extra=0):
    edges = np.linspace(-7, 7, 57)
    shares = np.diff(stats.norm.cdf(edges))
    a, b = (rng.multinomial(n, shares / shares.sum()) for n in (30_000_000, 1_000_000))
    b[0] += extra
    return (a, edges), (b, edges)


def against_a_model(rng, count=0, is_fitted=False):
    x = np.append(rng.normal(size=500), rng.normal(9, 0.1, count))
    model = fs.Model(stats.norm(0, 1), [(-10, 10)])
    return x, fs.fit(model, x) if is_fitted else model


ENERGY, KS, AD, CHI2 = fs.energy_test, fs.ks_test, fs.ad_test, fs.chi2_test
P = partial
# The cure, the samples, the test, and the function that makes them.
NULLS = (
    ("damping", "weighted to 1.15 times the width", KS, trending),
    ("damping", "weighted to 2 times the width", AD, P(trending, width=2.0)),
    ("damping", "weighted to a shift of 2.5σ", AD, P(trending, width=1.0, shift=2.5)),
    ("damping", "weighted to 4 times the width", AD, P(trending, width=4.0)),
    ("damping", "a power law, weighted to a longer one", AD, steep_spectrum),
    ("damping", "the same", ENERGY, steep_spectrum),
    ("strays", "1% at −999 in both", ENERGY, P(sentinels, sizes=(600, 600))),
    (
        "strays",
        "the same, 300 against 3,000 with signed weights",
        AD,
        P(sentinels, sizes=(300, 3000), weights=signed),
    ),
    ("strays", "500 events and their model", fs.gof_test, against_a_model),
    ("unweighting", "20 against 3,000 with weights e^(0.5N)", AD, P(few_against_many, spread=0.5)),
    (
        "unweighting",
        "20 against 3,000 weighted to 1.3 times the width",
        AD,
        P(few_against_a_trend, width=1.3),
    ),
    ("heavy events", "30 of 5,000 weigh 37 times as much", CHI2, rare_heavy),
    ("heavy events", "the same", fs.largest_pull_test, rare_heavy),
    ("copies", "2% of rows twice, 6-D", ENERGY, copied),
    ("copies", "the same to 2 decimals, 3-D", fs.knn_test, P(copied, dimensions=3, decimals=2)),
    ("copies", "every row twice, 1-D", AD, P(copied, share=1.0, dimensions=1)),
    ("copies", "1–4 candidates that share one variable", ENERGY, P(candidates, numbered=False)),
    ("event numbers", "1–4 candidates", CHI2, P(candidates, numbered=True)),
    ("event numbers", "one muon of each pair in each sample", ENERGY, two_muons),
    ("groups", "a flag, in groups of 1–3", KS, grouped_flags),
    ("precision", "stored to 0.1, then cut at > 20", AD, P(cut_after_rounding, keep=above)),
    (
        "precision",
        "cut at ≥ 20, and around a crack",
        AD,
        P(cut_after_rounding, keep=from_20_with_a_crack),
    ),
    ("precision", "stored to 2 digits", AD, to_digits),
    ("columns left out", "run numbers, and a shuffled counter", ENERGY, numbered),
    ("missing values", "20% in both", fs.compare, holed),
    ("flow bins", "a histogram and its model", fs.gof_test, overflowing),
    ("huge histograms", "3e7 against 1e6, with empty tails", CHI2, huge_histograms),
    ("huge histograms", "the same", fs.largest_pull_test, huge_histograms),
)
GROSS_DIFFERENCES = (
    ("damping", "half the data at −999", KS, P(trending, share=0.5)),
    ("damping", "5% at 8", KS, P(trending, share=0.05, value=8.0)),
    ("damping", "20% spread from 3 to 20", AD, P(trending, share=0.2, value=3.0, smear=17.0)),
    (
        "damping",
        "a shift of 2.5σ, and 5% at 999",
        AD,
        P(trending, width=1.0, shift=2.5, share=0.05, value=999.0),
    ),
    ("damping", "a power law, and 5% at −1", ENERGY, P(steep_spectrum, share=0.05)),
    ("strays", "3% of one sample at −999", ENERGY, P(sentinels, counts=(0.03, 0))),
    ("strays", "3% at exactly 0", ENERGY, P(sentinels, counts=(0.03, 0), value=0.0)),
    (
        "strays",
        "10% of 200 at 9999, against signed weights",
        AD,
        P(sentinels, counts=(0.1, 0), value=9999.0, sizes=(200, 5000), weights=signed),
    ),
    (
        "strays",
        "3 of 500 events at 9σ, against their fit",
        fs.gof_test,
        P(against_a_model, count=3, is_fitted=True),
    ),
    (
        "unweighting",
        "5 events at 10σ, against weights e^(0.3N)",
        KS,
        P(few_against_many, spread=0.3, size=5, shift=10.0),
    ),
    ("copies", "2% twice, and a shift of 0.5", ENERGY, P(copied, shift=0.5)),
    ("copies", "six stuck rows fill 30%", ENERGY, P(stuck, values=6)),
    ("flow bins", "5% more in the overflow", fs.gof_test, P(overflowing, extra=250)),
    ("copies", "ratios of integers, to 30 and to 45", AD, P(ratios, highest=(30, 45))),
    (
        "event numbers",
        "1–4 candidates, and a shift of 2",
        ENERGY,
        P(candidates, numbered=True, shift=2.0),
    ),
    ("groups", "a flag in 25% and in none", KS, P(grouped_flags, shares=(0.25, 0))),
    ("groups", "the same", CHI2, P(grouped_flags, shares=(0.25, 0))),
    (
        "precision",
        "stored to 0.1 and cut, with a slope 10% off",
        AD,
        P(cut_after_rounding, keep=above, slope=5.5),
    ),
    (
        "precision",
        "2% piled up on the cut's edge",
        AD,
        P(cut_after_rounding, keep=from_20_with_a_crack, pile=0.02),
    ),
    ("precision", "stored to 2 digits, and shifted by half a step", AD, P(to_digits, shift=0.5)),
    ("precision", "integers against every fourth", ENERGY, P(lost_bits, gain=1)),
    ("precision", "the same, times a gain", ENERGY, P(lost_bits, gain=0.037)),
    ("columns left out", "run numbers, and a shift of 1.5", ENERGY, P(numbered, shift=1.5)),
    ("columns left out", "integers that differ, sorted in one table", ENERGY, sorted_counts),
    ("missing values", "10% against 60%", fs.compare, P(holed, shares=(0.1, 0.6))),
    ("missing values", "20% in both, and a shift of 1.5", fs.compare, P(holed, shift=1.5)),
    ("huge histograms", "40 more entries in an empty tail", CHI2, P(huge_histograms, extra=40)),
)


def pvalue(test, make, rng):
    return test(*make(rng), rng=rng).pvalue


def _name(test):
    return f"`{test.__name__}`"


def true_nulls(count):
    header = ("cure", "true null", "test", "at 5%", "at 1%", "smallest p × toys")
    table = Table(f"A cure makes no difference ({count:,} toys)", *header)
    for cure, case, test, make in NULLS:
        pvalues = toys(f"{cure} {case} {test.__name__}", partial(pvalue, test, make), count)
        hits = {level: int((pvalues <= level).sum()) for level in (0.05, 0.01)}
        chances = [stats.binom.sf(k - 1, count, level) for level, k in hits.items()]
        smallest = pvalues.min() * count
        rates = (f"{k / count:.1%}" for k in hits.values())
        table.row(
            cure,
            case,
            _name(test),
            *rates,
            f"{smallest:.2g}",
            ok=min(*chances, smallest) >= UNLIKELY,
        )


def gross_differences(count):
    header = ("cure", "difference", "test", "past 5σ", "median σ")
    table = Table(f"A cure hides no difference ({count:,} toys)", *header)
    for cure, case, test, make in GROSS_DIFFERENCES:
        pvalues = toys(f"{cure} {case} {test.__name__}", partial(pvalue, test, make), count)
        found, median = int((pvalues < GROSS).sum()), min(fs.sigma(np.median(pvalues)), 10)
        table.row(
            cure,
            case,
            _name(test),
            f"{found / count:.0%}",
            f"{median:.1f}",
            ok=covers(found, count, 0.95),
        )


def _rejects(spread, method, rng):
    a, b = few_against_many(rng, spread, shift=0.7)
    return (
        fs.energy_test(a, b, kernel=fs.kernels.Gaussian(1), method=method, rng=rng).pvalue <= 0.01
    )


def power_of_few(count):
    header = ("spread of log w", "by default", "with flips")
    table = Table(
        f"Power at 1%: 20 events shifted by 0.7σ, against 3,000 ({count:,} toys)", *header
    )
    plain = None
    for spread in (0.0, 0.01, 0.3, 0.7):
        found, by_flips = (
            int(toys("few", partial(_rejects, spread, method), count).sum())
            for method in (None, fs.Multiplier(199))
        )
        plain = plain or found / count
        table.row(
            spread,
            f"{found / count:.0%}",
            f"{by_flips / count:.0%}",
            ok=covers(found, count, 0.95 * plain),
        )


def _limit_and_truth(test, shift, weights, rng):
    a, b = rng.normal(shift, 1, 400), rng.normal(size=600)
    b = fs.Sample(b, weights=weights and weights(rng, 600))
    if test is not ENERGY:
        options = {"bins": [-99, shift / 2, 99]} if test is CHI2 else {}
        return test(a, b, rng=rng, **options).effect_limit >= 2 * stats.norm.cdf(shift / 2) - 1
    # Between unit Gaussians, a kernel of width 1 has the mean exp(−shift²/6)/√3.
    overlap = np.exp(-(shift**2) / 6)
    truth = np.sqrt(2 * (1 - overlap) / (0.52 + 0.48 * overlap))
    return test(a, b, kernel=fs.kernels.Gaussian(1), scale=None, rng=rng).effect_limit >= truth


def effect_limits(count):
    cases = [(0.1, None), (0.25, None), (0.25, signed)]
    header = [f"shift {shift}{', signed weights' * bool(weights)}" for shift, weights in cases]
    table = Table(f"Coverage of the 95% limit on the effect ({count:,} toys)", "test", *header)
    for test in (KS, CHI2, ENERGY):
        held = [
            int(
                toys(
                    f"limit {test.__name__} {name}", partial(_limit_and_truth, test, *case), count
                ).sum()
            )
            for name, case in zip(header, cases, strict=True)
        ]
        table.row(
            _name(test),
            *(f"{k / count:.1%}" for k in held),
            ok=all(covers(k, count, 0.95) for k in held),
        )


def run(count):
    true_nulls(count // 2)
    gross_differences(max(count // 50, 5))
    power_of_few(count // 5)
    effect_limits(count // 5)
