"""Hypothesis tests for particle physics. Names load on first use, so the import is instant."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fivesigma import datasets as datasets
    from fivesigma import kernels as kernels
    from fivesigma.checks.resampling import Bootstrap as Bootstrap
    from fivesigma.checks.resampling import bootstrap as bootstrap
    from fivesigma.checks.uniformity import Uniformity as Uniformity
    from fivesigma.checks.uniformity import calibrate as calibrate
    from fivesigma.checks.uniformity import check_uniform as check_uniform
    from fivesigma.comparing.comparison import Comparison as Comparison
    from fivesigma.comparing.verdict import compare as compare
    from fivesigma.core.chi_square import covariance_chi2 as covariance_chi2
    from fivesigma.core.chi_square import prob as prob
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
    from fivesigma.twosample.chi2 import chi2_test as chi2_test
    from fivesigma.twosample.chi2 import largest_pull_test as largest_pull_test
    from fivesigma.twosample.energy import energy_test as energy_test
    from fivesigma.twosample.knn import knn_test as knn_test
    from fivesigma.twosample.locating import locate as locate
    from fivesigma.twosample.location import Location as Location
    from fivesigma.twosample.permutation import permutation_test as permutation_test
    from fivesigma.twosample.sidebands import subtract_sidebands as subtract_sidebands
    from fivesigma.twosample.univariate import ad_test as ad_test
    from fivesigma.twosample.univariate import cvm_test as cvm_test
    from fivesigma.twosample.univariate import ks_test as ks_test
    from fivesigma.twosample.univariate import watson_test as watson_test

from fivesigma.core.version import __version__ as __version__

_HOMES = {
    "Asymptotic": "null.methods",
    "Bootstrap": "checks.resampling",
    "Comparison": "comparing.comparison",
    "InputError": "core.errors",
    "Location": "twosample.location",
    "Multiplier": "null.methods",
    "Permutation": "null.methods",
    "Result": "core.result",
    "Sample": "core.sample",
    "Tilted": "null.methods",
    "Uniformity": "checks.uniformity",
    "ad_test": "twosample.univariate",
    "bootstrap": "checks.resampling",
    "calibrate": "checks.uniformity",
    "check_uniform": "checks.uniformity",
    "chi2_test": "twosample.chi2",
    "compare": "comparing.verdict",
    "covariance_chi2": "core.chi_square",
    "cvm_test": "twosample.univariate",
    "energy_test": "twosample.energy",
    "knn_test": "twosample.knn",
    "ks_test": "twosample.univariate",
    "largest_pull_test": "twosample.chi2",
    "locate": "twosample.locating",
    "permutation_test": "twosample.permutation",
    "prob": "core.chi_square",
    "pvalue": "core.significance",
    "read": "io.reading",
    "sigma": "core.significance",
    "subtract_sidebands": "twosample.sidebands",
    "watson_test": "twosample.univariate",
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
