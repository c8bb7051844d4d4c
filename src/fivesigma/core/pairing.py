"""Making two samples comparable: the same columns, in the same order."""

from typing import Any

import numpy as np

from fivesigma.core.bookkeeping import reason_to_leave_out, splitting_columns
from fivesigma.core.errors import InputError
from fivesigma.core.event_numbers import grouped_by_event
from fivesigma.core.names import find_name, listed
from fivesigma.core.precision import check_divided, is_same_number, same_precision
from fivesigma.core.repeats import check_copies, with_repeats_grouped
from fivesigma.core.sample import Sample, annotated
from fivesigma.core.threads import threaded_map

MAX_COLUMNS = 1000
MIN_EFFECTIVE_EVENTS = 2


def tested_samples(a: Any, b: Any) -> tuple[Sample, Sample]:
    """As every two-sample test takes them: `paired_samples`, in independent groups of rows."""
    first, second = matched_samples(checked_sample(a, "a"), checked_sample(b, "b"))
    return comparable(*_without_bookkeeping(first, second))


def comparable(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    """For samples with the same columns: in one precision, and with copies of events grouped."""
    pair = _in_same_precision(a, b, in_whole_steps=True)
    first, second = threaded_map(
        lambda side: with_repeats_grouped(pair[side], pair[1 - side], side), [0, 1], "Checking"
    )
    for name, given, grouped in (("a", pair[0], first), ("b", pair[1], second)):
        check_copies(given, grouped, f"sample {name}")
    return first, second


def paired_samples(a: Any, b: Any) -> tuple[Sample, Sample]:
    """Both inputs as checked samples of the same variables, with every row kept."""
    first, second = matched_samples(checked_sample(a, "a"), checked_sample(b, "b"))
    if first.columns is not None:  # an array's columns are known only by their places
        first, second = _without_bookkeeping(first, second)
    return _in_same_precision(first, second, in_whole_steps=False)


def matched_samples(first: Sample, second: Sample) -> tuple[Sample, Sample]:
    """With the second's columns in the first's order."""
    if not (first.names and second.names):
        raise InputError("a sample has only text columns; use fs.compare, which tests categories.")
    if first.columns is not None and second.columns is not None:
        first, second = _less_lone_weights(first, second), _less_lone_weights(second, first)
        second = _reordered(second, first)
    elif len(first.names) != len(second.names):
        raise InputError(_shape_message(first, second))
    else:
        names = first.columns or second.columns
        first, second = (annotated(s, columns=names) for s in (first, second))
    if len(first.names) > MAX_COLUMNS:
        raise InputError(
            f"the samples have shape {first.with_missing.shape}, and the limit is {MAX_COLUMNS} "
            "columns. Events are rows: for (D, n) arrays pass the transpose, .T."
        )
    for name, sample in (("a", first), ("b", second)):
        check_size(sample, name)
    return first, second


def _without_bookkeeping(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    """Unless the columns were named, or there are no others."""
    a, b = grouped_by_event(a, b)
    columns = zip(a.names, a.values.T, b.values.T, strict=True)
    splitting = splitting_columns(a, b)
    reasons = {
        name: reason
        for name, x, y in (() if a.is_chosen and b.is_chosen else columns)
        if (reason := reason_to_leave_out(name, x, y, a, b, splitting))
    }
    if 0 < len(reasons) < len(a.names):
        kept = [name for name in a.names if name not in reasons]
        a, b = (s.select([*kept, *s.text]) for s in (a, b))
        a = annotated(a, notes=(*left_out_notes(reasons), *a.notes))
    _check_labels(a, b)
    return annotated(a, is_chosen=True), annotated(b, is_chosen=True)


def _in_same_precision(a: Sample, b: Sample, in_whole_steps: bool) -> tuple[Sample, Sample]:
    tables, rounded, edges = (a.table, b.table), [], []
    kept = [np.ones(len(s), bool) for s in (a, b)]
    for name, x, y in zip(a.names, a.with_missing.T, b.with_missing.T, strict=True):
        matched = same_precision(x, y)
        if in_whole_steps:
            check_divided(name, matched)
        tables[0][name], tables[1][name] = matched.x, matched.y
        rounded += [name] * (matched.x is not x or matched.y is not y)
        for value in matched.divided if in_whole_steps else ():
            edges.append(f"{name} = {value:.10g}")
            for rows, table in zip(kept, tables, strict=True):
                rows &= table[name] != value
    if not rounded:
        return a, b
    notes = [
        f"One sample has fewer digits, so the other was rounded alike, in: {', '.join(rounded)}."
    ]
    if lost := sum(int((~rows).sum()) for rows in kept):
        notes.append(
            f"Left out {lost:,} events in steps of that rounding which a cut divides: "
            f"{', '.join(edges)}."
        )
    first, second = (
        s.with_columns(table, rows if lost else None)
        for s, table, rows in zip((a, b), tables, kept, strict=True)
    )
    return annotated(first, notes=(*first.notes, *notes)), second


def _check_labels(a: Sample, b: Sample) -> None:
    """Such as the charge on which a table was split."""
    for name, x, y in zip(a.columns or (), a.values.T, b.values.T, strict=False):
        if (
            len(a.names) > 1
            and not is_same_number(x[0], y[0])
            and all(z[0] == z[-1] and not np.ptp(z) for z in (x, y))
        ):
            raise InputError(
                f"column {name!r} is {x[0]:g} in all of one sample and {y[0]:g} in the other, so "
                "it alone would tell them apart; leave it out, as in fs.Sample(events, "
                "columns=[...])."
            )


def checked_sample(events: Any, name: str, keep_missing: bool = False) -> Sample:
    try:
        sample = events if isinstance(events, Sample) else Sample(events, keep_missing=keep_missing)
        if sample.fault is not None and not keep_missing:
            raise InputError(sample.fault)
    except InputError as error:
        raise InputError(f"sample {name}: {error}") from None
    return sample


def check_size(sample: Sample, name: str) -> None:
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
        f"Left out ({why}): {listed([name for name in reasons if reasons[name] == why])}."
        for why in dict.fromkeys(reasons.values())
    ]


def dropped_notes(a: Sample, b: Sample) -> list[str]:
    named = (("a", a), ("b", b))
    return [
        f"Dropped {s.dropped:,} events with NaN or inf from {n}." for n, s in named if s.dropped
    ]


def input_notes(a: Sample, b: Sample) -> tuple[str, ...]:
    notes = [*dropped_notes(a, b), *a.notes, *b.notes]
    if text := [*a.text, *(name for name in b.text if name not in a.text)]:
        notes.append(f"Left out as text, which fs.compare tests: {', '.join(text)}.")
    return tuple(notes)


def _less_lone_weights(sample: Sample, other: Sample) -> Sample:
    lone = {name for name in sample.weighted_by if find_name(name, other.names) is None}
    if sample.is_chosen or not lone & set(sample.names):
        return sample
    return sample.select([name for name in sample.table if name not in lone])


def _reordered(sample: Sample, model: Sample) -> Sample:
    if sample.names == model.names:
        return sample
    found = [find_name(name, sample.names) for name in model.names]
    if len(found) != len(sample.names) or set(found) != set(sample.names):
        only_a = [name for name, match in zip(model.names, found, strict=True) if match is None]
        only_b = [name for name in sample.names if name not in found]
        raise InputError(
            f"the samples have different numeric columns (only in a: [{listed(only_a)}]; only in "
            f"b: [{listed(only_b)}]); select the same ones in both."
        )
    table = sample.table
    columns = {name: table[str(match)] for name, match in zip(model.names, found, strict=True)}
    return sample.with_columns({**columns, **sample.text})


def _shape_message(first: Sample, second: Sample) -> str:
    one, other = first.with_missing.shape, second.with_missing.shape
    transposed = one[0] in other or other[0] in one or one[0] < one[1] or other[0] < other[1]
    remedy = "for a (D, n) array pass its transpose, .T" if transposed else "give both the same"
    return (
        f"sample a has shape {one} and sample b has shape {other}. "
        f"Rows are events and columns are variables: {remedy}."
    )
