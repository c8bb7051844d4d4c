"""Making two samples comparable: the same columns, in the same order."""

from typing import Any

import numpy as np

from fivesigma.core.errors import InputError
from fivesigma.core.names import find_name, is_bookkeeping
from fivesigma.core.rounding import rounding_note, same_precision
from fivesigma.core.sample import Sample

MAX_COLUMNS = 1000
MIN_EFFECTIVE_EVENTS = 2


def paired_samples(a: Any, b: Any) -> tuple[Sample, Sample]:
    """Both inputs as checked samples, with b's columns in a's order."""
    first, second = checked_sample(a, "a"), checked_sample(b, "b")
    if not (first.names and second.names):
        raise InputError("a sample has only text columns; use fs.compare, which tests categories.")
    if first.columns is not None and second.columns is not None:
        second = _reordered(second, first)
    elif first.values.shape[1] != second.values.shape[1]:
        raise InputError(_shape_message(first, second))
    else:
        names = first.columns or second.columns
        first, second = (
            s if s.columns == names else Sample(s, columns=names) for s in (first, second)
        )
    if first.values.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"the samples have shape {first.values.shape}, and the limit is {MAX_COLUMNS} columns. "
            "Events are rows: for (D, n) arrays pass the transpose, .T."
        )
    for name, sample in (("a", first), ("b", second)):
        _check_size(sample, name)
    _check_labels(first, second)
    return _in_same_precision(first, second)


def _in_same_precision(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    given = zip(a.names, a.values.T, b.values.T, strict=True)
    tables, rounded = (a.table, b.table), []
    for name, x, y in given:
        tables[0][name], tables[1][name] = matched = same_precision(x, y)
        rounded += [name] * (matched[0] is not x or matched[1] is not y)
    if not rounded:
        return a, b
    first, second = a.with_columns(tables[0]), b.with_columns(tables[1])
    object.__setattr__(first, "rounded", tuple(rounded))
    return first, second


def _check_labels(a: Sample, b: Sample) -> None:
    """Such as the charge on which a table was split."""
    for name, x, y in zip(a.columns or (), a.values.T, b.values.T, strict=False):
        if (
            len(a.names) > 1
            and x[0] != y[0]
            and all(z[0] == z[-1] and not np.ptp(z) for z in (x, y))
        ):
            raise InputError(
                f"column {name!r} is {x[0]:g} in all of one sample and {y[0]:g} in the other, so "
                "it alone would tell them apart; leave it out, as in fs.Sample(events, "
                "columns=[...])."
            )


def checked_sample(events: Any, name: str) -> Sample:
    try:
        return events if isinstance(events, Sample) else Sample(events)
    except InputError as error:
        raise InputError(f"sample {name}: {error}") from None


def _check_size(sample: Sample, name: str) -> None:
    if len(sample) < 2:
        raise InputError(f"sample {name} has 1 event; a test needs at least 2.")
    check_weights(sample, f"sample {name}")


def check_weights(sample: Sample, what: str) -> None:
    if sample.weights is not None and not sample.weights.sum() > 0:
        raise InputError(
            f"{what}: the weights sum to {sample.weights.sum():.3g}, so they describe no "
            "distribution; the sum must be positive."
        )


def check_effective_sizes(sizes: tuple[float, float]) -> None:
    for name, size in zip("ab", sizes, strict=True):
        if size < MIN_EFFECTIVE_EVENTS - 1e-9:
            raise InputError(
                f"sample {name}: the weights leave {size:.2g} effective events, and a test needs "
                f"{MIN_EFFECTIVE_EVENTS}; look for huge or cancelling weights."
            )


def left_out_notes(reasons: dict[str, str]) -> list[str]:
    """One note for each reason, from each column's."""
    return [
        f"Left out ({why}): {', '.join(name for name in reasons if reasons[name] == why)}."
        for why in dict.fromkeys(reasons.values())
    ]


def dropped_notes(a: Sample, b: Sample) -> list[str]:
    named = (("a", a), ("b", b))
    return [
        f"Dropped {s.dropped:,} events with NaN or inf from {n}." for n, s in named if s.dropped
    ]


def input_notes(a: Sample, b: Sample) -> tuple[str, ...]:
    notes = [*dropped_notes(a, b), *rounding_note(a.rounded)]
    if len(a.names) > 1 and (numbers := [name for name in a.names if is_bookkeeping(name)]):
        notes.append(
            "Used like any other column, though they look like row or event numbers: "
            f"{', '.join(numbers)}."
        )
    if text := [*a.text, *(name for name in b.text if name not in a.text)]:
        notes.append(f"Left out as text, which fs.compare tests: {', '.join(text)}.")
    return tuple(notes)


def _reordered(sample: Sample, model: Sample) -> Sample:
    if sample.names == model.names:
        return sample
    found = [find_name(name, sample.names) for name in model.names]
    if len(found) != len(sample.names) or set(found) != set(sample.names):
        only_a = [name for name, match in zip(model.names, found, strict=True) if match is None]
        only_b = [name for name in sample.names if name not in found]
        raise InputError(
            f"the samples have different numeric columns (only in a: {only_a}; only in b: "
            f"{only_b}); select the same ones in both."
        )
    table = sample.table
    columns = {name: table[str(match)] for name, match in zip(model.names, found, strict=True)}
    return sample.with_columns({**columns, **sample.text})


def _shape_message(first: Sample, second: Sample) -> str:
    one, other = first.values.shape, second.values.shape
    transposed = one[0] in other or other[0] in one or one[0] < one[1] or other[0] < other[1]
    remedy = "for a (D, n) array pass its transpose, .T" if transposed else "give both the same"
    return (
        f"sample a has shape {one} and sample b has shape {other}. "
        f"Rows are events and columns are variables: {remedy}."
    )
