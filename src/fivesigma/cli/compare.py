"""`fivesigma compare`."""

import shlex
from argparse import Namespace
from dataclasses import replace

from fivesigma.cli import options as parse
from fivesigma.cli.saving import PLOT_FORMATS, check_output, save_map
from fivesigma.comparing.verdict import compare
from fivesigma.core.errors import InputError, positive_number
from fivesigma.core.sample import Sample
from fivesigma.io.reading import read
from fivesigma.io.shared_columns import shared_columns

SIGNIFICANT = 1


def run(options: Namespace) -> int:
    kernel, scale = parse.kernels(options.kernel), parse.scale(options.scale)
    method = parse.method(options.method)
    check_output("--plot", options.plot, PLOT_FORMATS)
    check_output("--report", options.report, (".html", ".htm"))
    if options.fail_above is not None and positive_number("--fail-above", options.fail_above) > 9:
        raise InputError("--fail-above takes up to 9, since larger significances are only bounds.")
    asked = None if options.columns is None else parse.comma_list(options.columns)
    a, b, notes = _samples(options, asked)
    result = compare(
        a,
        b,
        columns=asked,
        kernel=kernel,
        scale=scale,
        method=method,
        engine=options.engine,
        rng=options.seed,
    )
    seeded = ["--seed", str(result.seed)] if options.seed is None else []
    command = shlex.join(["fivesigma", *options.arguments, *seeded])
    result = replace(
        result, notes=(*notes, *result.notes), settings={"command": command, **result.settings}
    )
    print(result.to_json(draws=False) if options.json else result, flush=True)
    if options.report is not None:
        result.to_html(options.report)
    if options.plot is not None:
        if result.location is None:
            raise InputError("--plot needs a continuous column, and these are all categories.")
        save_map(result.location, options.plot)
    return (
        SIGNIFICANT if options.fail_above is not None and result.sigma > options.fail_above else 0
    )


def _samples(options: Namespace, columns: list[str] | None) -> tuple[Sample, Sample, list[str]]:
    if options.weights and (options.weights_a or options.weights_b):
        raise InputError("give either --weights, or --weights-a and --weights-b.")
    weights = [options.weights or own for own in (options.weights_a, options.weights_b)]
    groups, notes = parse.comma_list(options.groups or ""), list[str]()
    if columns is None:
        columns, notes = shared_columns(options.a, options.b, [*groups, *filter(None, weights)])
    a, b = (
        read(
            paths,
            columns=columns,
            cut=f"({options.cut}) and ({cut})"
            if options.cut and cut
            else options.cut or cut or None,
            weights=weight,
            groups=groups or None,
            drop_nonfinite=options.drop_nonfinite,
        )
        for paths, cut, weight in zip(
            (options.a, options.b), (options.cut_a, options.cut_b), weights, strict=True
        )
    )
    return a, b, notes
