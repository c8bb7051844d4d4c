"""The `fivesigma` command: its options, and how it ends."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from fivesigma.core.errors import InputError
from fivesigma.core.tables import printable
from fivesigma.core.version import __version__

BAD_INPUT = 2
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'.")


def _parser() -> _Parser:
    parser = _Parser(prog="fivesigma", description="Hypothesis tests for particle physics.")
    parser.add_argument("--version", action="version", version=f"fivesigma {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    demo = commands.add_parser(
        "demo", help="compare two toy Dalitz samples, and map the difference"
    )
    demo.add_argument("--events", type=int, default=100_000, metavar="N", help="in each sample")
    demo.add_argument("--phase", type=float, default=30.0, metavar="DEGREES", help="CP violation")
    demo.add_argument("--seed", type=int, default=1, metavar="N")
    demo.add_argument("--plot", default="fivesigma-demo.png", metavar="FILE", help="for the map")

    compare = commands.add_parser(
        "compare",
        help="test whether two sets of events differ, in which variables, and where",
        description="Test whether two sets of events come from the same distribution.",
    )
    for side in "ab":
        compare.add_argument(side, metavar=side.upper(), help="a file, FILE:TREE, or a quoted glob")
    add = compare.add_argument
    add("--columns", metavar="X,Y", help="names or expressions (default: the shared ones)")
    for option, meaning in (("cut", "keep these events"), ("weights", "weight the events")):
        add(f"--{option}", metavar="EXPR", help=f"{meaning} of both samples")
        for side in "ab":
            add(f"--{option}-{side}", metavar="EXPR", help=f"{meaning} of {side.upper()}")
    add("--groups", metavar="RUN,EVENT", help="resample rows with the same ID together")
    add("--drop-nonfinite", action="store_true", help="drop and count events with NaN or inf")
    add("--kernel", metavar="K,...", help="gaussian:WIDTH, log[:EPS] or distance (default: a scan)")
    add(
        "--scale",
        default="std",
        metavar="S",
        help="std (default), none, or a number for each column",
    )
    add(
        "--method",
        metavar="M",
        help="permutation[:N], multiplier[:N], asymptotic or tilted[:ERROR]",
    )
    add("--engine", choices=("dense", "fourier", "landmark"), help="default: picked by size")
    add("--seed", type=int, metavar="N", help="default: random, and printed")
    add("--json", action="store_true", help="print one JSON object")
    add("--fail-above", type=float, metavar="SIGMA", help="exit with 1 above this significance")
    add("--report", metavar="FILE", help="write an HTML report")
    add("--plot", metavar="FILE", help="save a map of where the samples differ")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):  # a σ must not crash an ASCII log
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser().parse_args(arguments)
        options.arguments = sys.argv[1:] if arguments is None else arguments
        # Imported late, so that --help and mistakes do not wait for numba.
        status: int = import_module(f"fivesigma.cli.{options.command}").run(options)
        sys.stdout.flush()
        return status
    except InputError as error:
        print(f"fivesigma: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("fivesigma: out of memory; use fewer columns, or a tighter cut.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("fivesigma: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
