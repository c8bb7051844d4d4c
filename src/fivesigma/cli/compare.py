"""`fivesigma compare`."""

from argparse import Namespace

from fivesigma.cli import options as parse
from fivesigma.cli.inputs import asked_columns, samples
from fivesigma.cli.running import executor_for, printed, status
from fivesigma.cli.saving import PLOT_FORMATS, REPORT_FORMATS, check_output, save_plot
from fivesigma.comparing.verdict import compare
from fivesigma.core.errors import InputError


def run(options: Namespace) -> int:
    chosen = parse.test_options(options) | {"engine": options.engine}
    check_output("--plot", options.plot, PLOT_FORMATS)
    check_output("--report", options.report, REPORT_FORMATS)
    with executor_for(options) as executor:
        a, b, notes = samples(options)
        result = compare(a, b, columns=asked_columns(options), executor=executor, **chosen)
    result = printed(result, options, notes)
    if options.report is not None:
        result.to_html(options.report)
    if options.plot is not None:
        if result.location is None:
            raise InputError("--plot needs a continuous column, and these are all categories.")
        save_plot(result.location, options.plot)
    return status(result, options)
