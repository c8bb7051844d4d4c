"""`fivesigma interval`."""

from argparse import Namespace

from fivesigma.cli.saving import PLOT_FORMATS, check_output, save_plot
from fivesigma.core.errors import InputError
from fivesigma.intervals.feldman_cousins import feldman_cousins_gaussian, feldman_cousins_poisson
from fivesigma.intervals.result import Interval


def run(options: Namespace) -> int:
    if (
        sum(given is not None for given in (options.observed, options.measured, options.passed))
        != 1
    ):
        raise InputError("give one of --observed, --measured and --passed.")
    if (
        (options.background and options.observed is None)
        or (options.error != 1 and options.measured is None)
        or (options.plot and options.passed)
    ):
        raise InputError(
            "--background goes with --observed, --error with --measured, and --plot with either."
        )
    check_output("--plot", options.plot, PLOT_FORMATS)
    if options.observed is not None:
        result = feldman_cousins_poisson(options.observed, options.background, cl=options.cl)
    elif options.measured is not None:
        result = feldman_cousins_gaussian(options.measured, options.error, cl=options.cl)
    else:
        from fivesigma.selection.efficiency import efficiency

        found = efficiency(*options.passed, cl=options.cl)
        ends = {"estimate": float(found), "lower": found.lower, "upper": found.upper}
        result = Interval(name="the efficiency", cl=options.cl, method="Clopper–Pearson", **ends)  # type: ignore[arg-type]
    print(result.to_json() if options.json else result, flush=True)
    if options.plot is not None:
        save_plot(result, options.plot)
    return 0
