"""From the options that name two files to two samples."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from fivesigma.cli.options import comma_list
from fivesigma.comparing.columns import chosen_columns
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import left_out_notes
from fivesigma.core.sample import Sample
from fivesigma.io.reading import read
from fivesigma.io.shared_columns import shared_columns


def asked_columns(options: Namespace) -> list[str] | None:
    return None if options.columns is None else comma_list(options.columns)


def reading_options(options: Namespace) -> list[dict[str, Any]]:
    """For each side, what `read` and `Files` share."""
    if options.weights and (options.weights_a or options.weights_b):
        raise InputError("give either --weights, or --weights-a and --weights-b.")
    sides = (
        (options.a, options.cut_a, options.weights_a),
        (options.b, options.cut_b, options.weights_b),
    )
    return [
        {
            "paths": paths,
            "cut": f"({options.cut}) and ({cut})"
            if options.cut and cut
            else options.cut or cut or None,
            "weights": options.weights or weights,
            "drop_nonfinite": options.drop_nonfinite,
        }
        for paths, cut, weights in sides
    ]


def samples(
    options: Namespace, extra: Sequence[str] = (), for_compare: bool = False
) -> tuple[Sample, Sample, dict[str, str]]:
    """With the reasons for the columns left out. b also gets the `extra` ones."""
    sides, columns = reading_options(options), asked_columns(options)
    groups, left_out = comma_list(options.groups or ""), dict[str, str]()
    if columns is None:
        reserved = [*groups, *extra, *filter(None, (side["weights"] for side in sides))]
        columns, left_out = shared_columns(options.a, options.b, reserved, for_compare)
    a, b = (
        read(columns=[*columns, *more], groups=groups or None, keep_missing=True, **side)
        for side, more in zip(sides, ((), extra), strict=True)
    )
    return a, b, left_out


def numeric_samples(
    options: Namespace, extra: Sequence[str] = ()
) -> tuple[Sample, Sample, Sample, list[str]]:
    """Both with only the numbers that `compare` would test; and b as it was read."""
    a, whole, unread = samples(options, extra)
    b = whole.select(list(a.table)) if extra else whole
    a, b, left_out = chosen_columns(a, b, asked_columns(options))
    if not a.names:
        raise InputError("every column is text; only 'fivesigma compare' tests categories.")
    left_out = unread | left_out | dict.fromkeys(a.text, "text")
    for sample, paths in ((a, options.a), (b, options.b)):
        if sample.fault is not None:
            raise InputError(f"{paths}: {sample.fault}")
    return a.select(a.names), b.select(b.names), whole, left_out_notes(left_out)
