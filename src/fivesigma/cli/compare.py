"""`fivesigma compare`."""

from argparse import Namespace
from dataclasses import replace

from fivesigma.cli import options as parse
from fivesigma.cli.inputs import asked_columns, samples
from fivesigma.cli.running import SIGNIFICANT, executor_for, printed, status
from fivesigma.cli.saving import PLOT_FORMATS, REPORT_FORMATS, check_output, save_plot
from fivesigma.comparing.verdict import compare
from fivesigma.core.errors import InputError
from fivesigma.core.names import unmatched_names
from fivesigma.core.pairing import left_out_notes


def run(options: Namespace) -> int:
    chosen = parse.test_options(options) | {"engine": options.engine}
    check_output("--plot", options.plot, PLOT_FORMATS)
    check_output("--report", options.report, REPORT_FORMATS)
    with executor_for(options) as executor:
        a, b, left_out = samples(options, for_compare=True)
        result = compare(a, b, columns=asked_columns(options), executor=executor, **chosen)
    result = replace(result, unmatched=unmatched_names(left_out))
    result = printed(result, options, left_out_notes(left_out))
    if options.report is not None:
        result.to_html(options.report)
    if options.plot is not None:
        if result.location is None:
            raise InputError("--plot needs a continuous column, and these are all categories.")
        save_plot(result.location, options.plot)
    if options.fail_above is not None and result.unmatched:  # a lost column is a difference
        return SIGNIFICANT
    return status(result, options)
