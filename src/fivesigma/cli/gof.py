"""`fivesigma gof`."""

from argparse import Namespace
from dataclasses import replace

from fivesigma.cli import options as parse
from fivesigma.cli.inputs import numeric_samples
from fivesigma.cli.running import executor_for, printed, status
from fivesigma.cli.saving import PLOT_FORMATS, check_output, save_plot
from fivesigma.gof.calls import gof_test
from fivesigma.gof.locating import locate


def run(options: Namespace) -> int:
    chosen, names = parse.test_options(options), parse.comma_list(options.scores or "")
    check_output("--plot", options.plot, PLOT_FORMATS)
    with executor_for(options) as executor:
        data, model, whole, notes = numeric_samples(options, names)
        scores = whole.select(names).values if names else None
        tests = parse.comma_list(options.test.lower())
        result = gof_test(
            data, model, test=tests, bins=options.bins, scores=scores, executor=executor, **chosen
        )
        result = printed(result, options, notes)
        if options.plot is not None:
            geometry = {name: chosen[name] for name in ("kernel", "scale")}
            location = locate(
                data, model, scores=scores, rng=result.seed, executor=executor, **geometry
            )
            save_plot(replace(location, sides=("data", "model")), options.plot)
    return status(result, options)
