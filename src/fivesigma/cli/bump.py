"""`fivesigma bump`."""

from argparse import Namespace

import numpy as np

from fivesigma.cli import options as parse
from fivesigma.cli.running import executor_for, printed, status
from fivesigma.cli.saving import PLOT_FORMATS, check_output, save_plot
from fivesigma.core.errors import InputError, whole_number
from fivesigma.discovery.backgrounds import named_background
from fivesigma.discovery.bump import bump_hunt
from fivesigma.discovery.peaks import MAX_PEAKS
from fivesigma.io.reading import read


def run(options: Namespace) -> int:
    method, (low, high), positions = parse.method(options), options.range, None
    background = options.background.lower()
    named_background(background, [(low, high)])  # a misspelling is refused before any reading
    check_output("--plot", options.plot, PLOT_FORMATS)
    if options.positions is not None:
        first, last, count = options.positions
        positions = np.linspace(
            first, last, whole_number("the number of positions", count, 1, MAX_PEAKS)
        )
    with executor_for(options) as executor:
        sample = read(
            options.file,
            columns=options.column,
            cut=options.cut,
            drop_nonfinite=options.drop_nonfinite,
        )
        if len(sample.names) != 1:
            raise InputError(
                f"name one numeric variable with --column; here are {', '.join(sample.table)}."
            )
        inside = (sample.values[:, 0] >= low) & (sample.values[:, 0] <= high)
        if not inside.any():
            raise InputError(
                f"no event lies in --range {low:g} {high:g}; they span {sample.values.min():g} "
                f"to {sample.values.max():g}."
            )
        result = bump_hunt(
            sample.select(sample.names, inside),
            background,
            width=options.width,
            positions=positions,
            domain=[(low, high)],
            extra_terms=options.extra_terms,
            method=method,
            rng=options.seed,
            executor=executor,
        )
    notes = [f"Dropped {sample.dropped:,} events with NaN or inf."] * bool(sample.dropped)
    result = printed(result, options, notes)
    if options.plot is not None:
        save_plot(result, options.plot)
    return status(result, options)
