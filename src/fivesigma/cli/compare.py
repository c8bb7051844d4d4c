"""`fivesigma compare`."""

from argparse import Namespace
from dataclasses import replace

from fivesigma.cli import options as parse
from fivesigma.cli.saving import check_plot_path, save_map
from fivesigma.core.errors import InputError
from fivesigma.core.sample import Sample
from fivesigma.io.reading import read
from fivesigma.io.shared_columns import Side, shared_columns
from fivesigma.twosample.energy import energy_test


def run(options: Namespace) -> None:
    kernel, scale = parse.kernels(options.kernel), parse.scale(options.scale)
    method = parse.method(options.method)
    if options.plot is not None:
        check_plot_path(options.plot)
    a, b, notes = _samples(options)
    result = energy_test(
        a, b, kernel=kernel, scale=scale, method=method, engine=options.engine, rng=options.seed
    )
    inputs = {name: value for name, value in vars(options).items() if name not in ("json", "plot")}
    result = replace(
        result, notes=(*notes, *result.notes), settings={**result.settings, "inputs": inputs}
    )
    print(result.to_json(draws=False) if options.json else result, flush=True)
    if options.plot is not None:
        save_map(a, b, options.plot, kernel=kernel, scale=scale, rng=result.seed)


def _samples(options: Namespace) -> tuple[Sample, Sample, list[str]]:
    if options.weights and (options.weights_a or options.weights_b):
        raise InputError("give either --weights, or --weights-a and --weights-b.")
    sides = (
        Side(options.a, _both(options.cut, options.cut_a), options.weights or options.weights_a),
        Side(options.b, _both(options.cut, options.cut_b), options.weights or options.weights_b),
    )
    groups = parse.comma_list(options.groups or "")
    notes: list[str] = []
    if options.columns is None:
        columns, notes = shared_columns(sides, (options.cut_a, options.cut_b), groups)
    else:
        columns = parse.comma_list(options.columns)
    a, b = (
        read(
            side.paths,
            columns=columns,
            cut=side.cut,
            weights=side.weights,
            groups=groups or None,
            drop_nonfinite=options.drop_nonfinite,
        )
        for side in sides
    )
    return a, b, notes


def _both(shared: str | None, own: str | None) -> str | None:
    return f"({shared}) and ({own})" if shared and own else shared or own or None
