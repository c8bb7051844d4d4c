"""`fivesigma sigma`."""

import json
import math
from argparse import Namespace
from dataclasses import replace

from fivesigma.core.errors import InputError, finite_number
from fivesigma.core.significance import format_from_log, log_from_sigma, sigma
from fivesigma.core.too_good import too_good_notes
from fivesigma.discovery.formulas import counting_test, wilks_test


def run(options: Namespace) -> int:
    given = [
        name for name in ("p", "sigma", "chi2", "observed") if getattr(options, name) is not None
    ]
    is_paired = (options.chi2 is None) == (options.ndf is None) and (options.observed is None) == (
        options.background is None
    )
    if len(given) != 1 or not is_paired:
        raise InputError(
            "give one of: a p-value; --sigma; --chi2 with --ndf; --observed with --background."
        )
    is_conversion = given[0] in ("p", "sigma")
    if (
        (options.two_sided and not is_conversion)
        or (options.bounded and options.chi2 is None)
        or (options.uncertainty and options.observed is None)
    ):
        raise InputError(
            "--two-sided goes with P or --sigma, --bounded with --chi2, and --uncertainty with "
            "--observed."
        )
    if is_conversion:
        return _converted(options)
    if options.chi2 is not None:
        result = wilks_test(options.chi2, options.ndf, bounded=options.bounded)
        if not options.bounded:  # on a limit, half of all experiments give p = 1
            result = replace(result, notes=too_good_notes(result.pvalue))
    else:
        result = counting_test(options.observed, options.background, options.uncertainty)
    print(result.to_json(draws=False) if options.json else result)
    return 0


def _converted(options: Namespace) -> int:
    if options.p is None:
        significance = finite_number("--sigma", options.sigma)
        log_pvalue = (
            log_from_sigma(abs(significance)) + math.log(2)
            if options.two_sided
            else log_from_sigma(significance)
        )
    elif 0 < options.p < 1:
        significance, log_pvalue = sigma(options.p, options.two_sided), math.log(options.p)
    else:
        raise InputError(
            f"p={options.p!r} must lie between 0 and 1; for a significance use --sigma."
        )
    if not math.isfinite(log_pvalue):
        raise InputError(f"--sigma {significance:g} is out of range.")
    if options.json:
        print(
            json.dumps(
                {
                    "pvalue": math.exp(log_pvalue),
                    "log_pvalue": log_pvalue,
                    "sigma": significance,
                    "two_sided": options.two_sided,
                }
            )
        )
    else:
        print(
            f"p = {format_from_log(log_pvalue)} is {significance:.4g}σ, "
            f"{'two' if options.two_sided else 'one'}-sided"
        )
    return 0
