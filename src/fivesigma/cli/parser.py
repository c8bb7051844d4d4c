"""The commands and their options. Nothing heavy is imported, so that --help is instant."""

import argparse
import re
from typing import Any, NoReturn

from fivesigma.core.errors import InputError
from fivesigma.core.version import __version__

_FILE = "a file, FILE:TREE, or a quoted glob"
_METHODS = "permutation[:N], multiplier[:N], asymptotic or tilted[:ERROR]"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -1e-3 for an option

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'.")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fivesigma", description="Hypothesis tests for particle physics.")
    parser.add_argument("--version", action="version", version=f"fivesigma {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, purpose in (
        ("demo", _demo, "compare two toy Dalitz samples, and map the difference"),
        (
            "compare",
            _compare,
            "test whether two sets of events differ, in which variables, and where",
        ),
        ("energy", _energy, "the energy test alone: streamed, on a GPU, or as a job of a long run"),
        ("merge", _merge, "join the checkpoints of a run's shards, and give its p-value"),
        ("gof", _gof, "test data against a model's simulated sample"),
        ("bump", _bump, "look for a peak in a spectrum, with its global significance"),
        ("separate", _separate, "train classifiers on signal and background, and compare them"),
        ("sigma", _sigma, "the p-value and significance of a number"),
        ("interval", _interval, "a Feldman–Cousins interval, or an efficiency's"),
    ):
        add_options(commands.add_parser(name, help=purpose, description=purpose).add_argument)
    return parser


def _demo(add: Any) -> None:
    add("--events", type=int, default=100_000, metavar="N", help="in each sample")
    add("--phase", type=float, default=30.0, metavar="DEGREES", help="CP violation")
    add("--seed", type=int, default=1, metavar="N")
    add("--plot", default="fivesigma-demo.png", metavar="FILE", help="for the map")


def _two_files(add: Any, names: tuple[str, str] = ("A", "B")) -> None:
    for side, name in zip("ab", names, strict=True):
        add(side, metavar=name, help=_FILE)
    add("--columns", metavar="X,Y", help="names or expressions (default: the shared ones)")
    for option, meaning in (("cut", "keep these events"), ("weights", "weight the events")):
        add(f"--{option}", metavar="EXPR", help=f"{meaning} of both samples")
        for side, name in zip("ab", names, strict=True):
            add(f"--{option}-{side}", metavar="EXPR", help=f"{meaning} of {name}")
    add("--groups", metavar="RUN,EVENT", help="resample rows with the same ID together")
    add("--drop-nonfinite", action="store_true", help="drop and count events with NaN or inf")


def _distances(add: Any) -> None:
    add("--kernel", metavar="K,...", help="gaussian:WIDTH, log[:EPS] or distance (default: a scan)")
    add(
        "--scale",
        default="std",
        metavar="S",
        help="std (default), none, or a number for each column",
    )


def _running(add: Any) -> None:
    add("--seed", type=int, metavar="N", help="default: random, and printed")
    add("--workers", type=int, metavar="N", help="spread the work over N processes")
    add("--scheduler", metavar="ADDRESS", help="spread it over a Dask cluster")
    add("--json", action="store_true", help="print one JSON object")


def _testing(add: Any, methods: str = _METHODS, may_save: bool = True) -> None:
    add("--method", metavar="M", help=methods)
    if may_save:
        add("--checkpoint", metavar="FILE", help="save the draws here, and resume from it")
        add("--shard", metavar="K/N", help="do the Kth of N parts, for 'fivesigma merge'")
    _running(add)
    add("--fail-above", type=float, metavar="SIGMA", help="exit with 1 above this significance")


def _compare(add: Any) -> None:
    _two_files(add)
    _distances(add)
    add("--engine", choices=("dense", "fourier", "landmark"), help="default: picked by size")
    _testing(add, may_save=False)
    add("--report", metavar="FILE", help="write an HTML report")
    add("--plot", metavar="FILE", help="save a map of where the samples differ")


def _energy(add: Any) -> None:
    _two_files(add)
    _distances(add)
    add("--engine", choices=("dense", "fourier", "landmark"), help="default: picked by size")
    add("--device", choices=("cpu", "cuda"), help="cuda sums the pairs on a GPU")
    add("--stream", action="store_true", help="read the files in pieces; needs --columns")
    _testing(add)


def _merge(add: Any) -> None:
    add("checkpoints", nargs="+", metavar="CHECKPOINT")
    add("--output", metavar="FILE", help="write one checkpoint with all the draws")
    add("--salvage", action="store_true", help="keep the whole blocks of a damaged file")
    add("--json", action="store_true", help="print one JSON object")


def _gof(add: Any) -> None:
    _two_files(add, ("DATA", "MODEL"))
    add(
        "--test",
        default="energy",
        metavar="T,...",
        help="energy (default), chi2, largest_pull, knn, ks, cvm, ad or watson",
    )
    add("--bins", type=int, metavar="N", help="for chi2 and largest_pull")
    add(
        "--scores",
        metavar="S1,S2",
        help="MODEL's columns of d log(density)/d parameter, if it was fitted",
    )
    _distances(add)
    _testing(add)
    add("--plot", metavar="FILE", help="save a map of where the model fails")


def _bump(add: Any) -> None:
    add("file", metavar="FILE", help=_FILE)
    add("--column", metavar="EXPR", help="the variable, unless it is the only one")
    add(
        "--range",
        type=float,
        nargs=2,
        required=True,
        metavar=("LOW", "HIGH"),
        help="keep these events",
    )
    add(
        "--width",
        type=float,
        nargs="+",
        required=True,
        metavar="W",
        help="the Gaussian's; several are scanned",
    )
    add(
        "--background",
        default="exponential",
        metavar="SHAPE",
        help="exponential (default), flat, power, polynomial:N or exppoly:N",
    )
    add(
        "--extra-terms",
        type=int,
        metavar="N",
        help="parameters to add to the background; 0 if its shape is certain (default: one more "
        "than the peak needs)",
    )
    add(
        "--positions",
        type=float,
        nargs=3,
        metavar=("FIRST", "LAST", "N"),
        help="default: every half width",
    )
    add("--cut", metavar="EXPR", help="keep these events")
    add("--drop-nonfinite", action="store_true", help="drop events with NaN or inf")
    _testing(add, "toys[:N], asymptotic or tilted[:ERROR]")
    add("--plot", metavar="FILE", help="save the spectrum and the scan")


def _separate(add: Any) -> None:
    _two_files(add, ("SIGNAL", "BACKGROUND"))
    add(
        "--classifiers",
        default="fisher,quadratic,network,trees",
        metavar="C,...",
        help="default: %(default)s",
    )
    add("--folds", type=int, default=5, metavar="N", help="for cross-fitting (default: 5)")
    _running(add)
    add("--report", default="fivesigma-separate.html", metavar="FILE", help="default: %(default)s")


def _sigma(add: Any) -> None:
    add("p", type=float, nargs="?", metavar="P", help="a p-value")
    add("--sigma", type=float, metavar="Z", help="or a significance")
    add("--two-sided", action="store_true", help="for P or --sigma")
    add("--chi2", type=float, metavar="X", help="or a χ² or −2Δ ln L, with --ndf")
    add("--ndf", type=int, metavar="N", help="its degrees of freedom")
    add(
        "--bounded",
        action="store_true",
        help="one tested parameter is on its limit, as a yield at 0",
    )
    add("--observed", type=int, metavar="N", help="or a count, with --background")
    add("--background", type=float, metavar="B", help="the count expected")
    add("--uncertainty", type=float, default=0.0, metavar="E", help="of the background")
    add("--json", action="store_true", help="print one JSON object")


def _interval(add: Any) -> None:
    add("--observed", type=int, metavar="N", help="a count")
    add("--background", type=float, default=0.0, metavar="B", help="its known background")
    add(
        "--measured",
        type=float,
        metavar="X",
        help="or a measurement of a mean that is not negative",
    )
    add("--error", type=float, default=1.0, metavar="E", help="its Gaussian error (default: 1)")
    add(
        "--passed",
        type=int,
        nargs=2,
        metavar=("K", "N"),
        help="or K of N events, for an efficiency",
    )
    add("--cl", type=float, default=0.6827, metavar="CL", help="default: 0.6827")
    add("--json", action="store_true", help="print one JSON object")
    add("--plot", metavar="FILE", help="save the belt")
