"""Hypothesis tests for particle physics. Names load on first use, so the import is instant."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fivesigma import datasets as datasets
    from fivesigma import kernels as kernels
    from fivesigma.core.errors import InputError as InputError
    from fivesigma.core.result import Result as Result
    from fivesigma.core.sample import Sample as Sample
    from fivesigma.core.significance import pvalue as pvalue
    from fivesigma.core.significance import sigma as sigma
    from fivesigma.io.reading import read as read
    from fivesigma.null.methods import Asymptotic as Asymptotic
    from fivesigma.null.methods import Multiplier as Multiplier
    from fivesigma.null.methods import Permutation as Permutation
    from fivesigma.null.methods import Tilted as Tilted
    from fivesigma.twosample.energy import energy_test as energy_test
    from fivesigma.twosample.locating import locate as locate
    from fivesigma.twosample.location import Location as Location
    from fivesigma.twosample.sidebands import subtract_sidebands as subtract_sidebands

from fivesigma.core.version import __version__ as __version__

_HOMES = {
    "Asymptotic": "null.methods",
    "InputError": "core.errors",
    "Location": "twosample.location",
    "Multiplier": "null.methods",
    "Permutation": "null.methods",
    "Result": "core.result",
    "Sample": "core.sample",
    "Tilted": "null.methods",
    "energy_test": "twosample.energy",
    "locate": "twosample.locating",
    "pvalue": "core.significance",
    "read": "io.reading",
    "sigma": "core.significance",
    "subtract_sidebands": "twosample.sidebands",
}
_MODULES = ("datasets", "kernels")

if not TYPE_CHECKING:  # a type checker would take any misspelt name for valid
    __all__ = sorted([*_HOMES, *_MODULES])

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"fivesigma.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fivesigma' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"fivesigma.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
