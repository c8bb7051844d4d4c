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
    from fivesigma.core.errors import FitError as FitError
    from fivesigma.core.errors import InputError as InputError
    from fivesigma.core.result import Result as Result
    from fivesigma.core.sample import Sample as Sample
    from fivesigma.core.significance import pvalue as pvalue
    from fivesigma.core.significance import sigma as sigma
    from fivesigma.discovery.backgrounds import named_background as named_background
    from fivesigma.discovery.bump import bump_hunt as bump_hunt
    from fivesigma.discovery.formulas import counting_test as counting_test
    from fivesigma.discovery.formulas import wilks_test as wilks_test
    from fivesigma.discovery.ratio import likelihood_ratio_test as likelihood_ratio_test
    from fivesigma.discovery.result import Bump as Bump
    from fivesigma.discovery.upcrossings import Excess as Excess
    from fivesigma.discovery.upcrossings import look_elsewhere as look_elsewhere
    from fivesigma.fitting.data import Points as Points
    from fivesigma.fitting.domains import Box as Box
    from fivesigma.fitting.domains import DalitzPlot as DalitzPlot
    from fivesigma.fitting.domains import Region as Region
    from fivesigma.fitting.fitter import fit as fit
    from fivesigma.fitting.model import Model as Model
    from fivesigma.fitting.result import Fit as Fit
    from fivesigma.fitting.result import FitWarning as FitWarning
    from fivesigma.fitting.sum import Sum as Sum
    from fivesigma.gof.calls import gof_test as gof_test
    from fivesigma.gof.combination import Combination as Combination
    from fivesigma.gof.hypothesis import Callbacks as Callbacks
    from fivesigma.gof.locating import locate as locate
    from fivesigma.gof.patterns import KResult as KResult
    from fivesigma.gof.patterns import k_function as k_function
    from fivesigma.gof.predicted import pearson_test as pearson_test
    from fivesigma.gof.predicted import pull_test as pull_test
    from fivesigma.intervals.coverage import Coverage as Coverage
    from fivesigma.intervals.coverage import coverage as coverage
    from fivesigma.intervals.feldman_cousins import (
        feldman_cousins_gaussian as feldman_cousins_gaussian,
    )
    from fivesigma.intervals.feldman_cousins import (
        feldman_cousins_poisson as feldman_cousins_poisson,
    )
    from fivesigma.intervals.neyman import interval as interval
    from fivesigma.intervals.profile import hessian_interval as hessian_interval
    from fivesigma.intervals.profile import profile_interval as profile_interval
    from fivesigma.intervals.result import Interval as Interval
    from fivesigma.io.lazy import Files as Files
    from fivesigma.io.reading import read as read
    from fivesigma.null.merging import merge as merge
    from fivesigma.null.methods import Asymptotic as Asymptotic
    from fivesigma.null.methods import Multiplier as Multiplier
    from fivesigma.null.methods import Permutation as Permutation
    from fivesigma.null.methods import Tilted as Tilted
    from fivesigma.null.methods import Toys as Toys
    from fivesigma.selection.classifiers import Classifier as Classifier
    from fivesigma.selection.classifiers import classifier_test as classifier_test
    from fivesigma.selection.classifiers import train_classifier as train_classifier
    from fivesigma.selection.efficiency import efficiency as efficiency
    from fivesigma.selection.efficiency import efficiency_in_bins as efficiency_in_bins
    from fivesigma.selection.estimate import BinnedEstimate as BinnedEstimate
    from fivesigma.selection.estimate import Estimate as Estimate
    from fivesigma.selection.fisher import Discriminant as Discriminant
    from fivesigma.selection.fisher import fisher_discriminant as fisher_discriminant
    from fivesigma.selection.independence import independence_test as independence_test
    from fivesigma.selection.merit import BestCut as BestCut
    from fivesigma.selection.merit import best_cut as best_cut
    from fivesigma.selection.neyman_pearson import density_region as density_region
    from fivesigma.selection.neyman_pearson import neyman_pearson as neyman_pearson
    from fivesigma.selection.performance import Performance as Performance
    from fivesigma.selection.performance import performance as performance
    from fivesigma.selection.performance import tail_probability as tail_probability
    from fivesigma.selection.populations import Conditional as Conditional
    from fivesigma.selection.posterior import Posterior as Posterior
    from fivesigma.selection.posterior import posterior as posterior
    from fivesigma.selection.purity import purity as purity
    from fivesigma.selection.regions import Cut as Cut
    from fivesigma.selection.roc import Roc as Roc
    from fivesigma.selection.roc import roc as roc
    from fivesigma.selection.weighting import barlow_weights as barlow_weights
    from fivesigma.selection.yields import weighted_histogram as weighted_histogram
    from fivesigma.selection.yields import weighted_yield as weighted_yield
    from fivesigma.streaming.energy import stream_test as stream_test
    from fivesigma.twosample.chi2 import chi2_test as chi2_test
    from fivesigma.twosample.chi2 import largest_pull_test as largest_pull_test
    from fivesigma.twosample.energy import energy_test as energy_test
    from fivesigma.twosample.knn import knn_test as knn_test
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
    "BestCut": "selection.merit",
    "BinnedEstimate": "selection.estimate",
    "Bootstrap": "checks.resampling",
    "Box": "fitting.domains",
    "Bump": "discovery.result",
    "Callbacks": "gof.hypothesis",
    "Classifier": "selection.classifiers",
    "Combination": "gof.combination",
    "Comparison": "comparing.comparison",
    "Conditional": "selection.populations",
    "Coverage": "intervals.coverage",
    "Cut": "selection.regions",
    "DalitzPlot": "fitting.domains",
    "Discriminant": "selection.fisher",
    "Estimate": "selection.estimate",
    "Excess": "discovery.upcrossings",
    "Files": "io.lazy",
    "Fit": "fitting.result",
    "FitError": "core.errors",
    "FitWarning": "fitting.result",
    "InputError": "core.errors",
    "Interval": "intervals.result",
    "KResult": "gof.patterns",
    "Location": "twosample.location",
    "Model": "fitting.model",
    "Multiplier": "null.methods",
    "Performance": "selection.performance",
    "Permutation": "null.methods",
    "Points": "fitting.data",
    "Posterior": "selection.posterior",
    "Region": "fitting.domains",
    "Result": "core.result",
    "Roc": "selection.roc",
    "Sample": "core.sample",
    "Sum": "fitting.sum",
    "Tilted": "null.methods",
    "Toys": "null.methods",
    "Uniformity": "checks.uniformity",
    "ad_test": "twosample.univariate",
    "barlow_weights": "selection.weighting",
    "best_cut": "selection.merit",
    "bootstrap": "checks.resampling",
    "bump_hunt": "discovery.bump",
    "calibrate": "checks.uniformity",
    "check_uniform": "checks.uniformity",
    "chi2_test": "twosample.chi2",
    "classifier_test": "selection.classifiers",
    "compare": "comparing.verdict",
    "counting_test": "discovery.formulas",
    "covariance_chi2": "core.chi_square",
    "coverage": "intervals.coverage",
    "cvm_test": "twosample.univariate",
    "density_region": "selection.neyman_pearson",
    "efficiency": "selection.efficiency",
    "efficiency_in_bins": "selection.efficiency",
    "energy_test": "twosample.energy",
    "feldman_cousins_gaussian": "intervals.feldman_cousins",
    "feldman_cousins_poisson": "intervals.feldman_cousins",
    "fisher_discriminant": "selection.fisher",
    "fit": "fitting.fitter",
    "gof_test": "gof.calls",
    "hessian_interval": "intervals.profile",
    "independence_test": "selection.independence",
    "interval": "intervals.neyman",
    "k_function": "gof.patterns",
    "knn_test": "twosample.knn",
    "ks_test": "twosample.univariate",
    "largest_pull_test": "twosample.chi2",
    "likelihood_ratio_test": "discovery.ratio",
    "locate": "gof.locating",
    "look_elsewhere": "discovery.upcrossings",
    "merge": "null.merging",
    "named_background": "discovery.backgrounds",
    "neyman_pearson": "selection.neyman_pearson",
    "pearson_test": "gof.predicted",
    "performance": "selection.performance",
    "permutation_test": "twosample.permutation",
    "posterior": "selection.posterior",
    "prob": "core.chi_square",
    "profile_interval": "intervals.profile",
    "pull_test": "gof.predicted",
    "purity": "selection.purity",
    "pvalue": "core.significance",
    "read": "io.reading",
    "roc": "selection.roc",
    "sigma": "core.significance",
    "stream_test": "streaming.energy",
    "subtract_sidebands": "twosample.sidebands",
    "tail_probability": "selection.performance",
    "train_classifier": "selection.classifiers",
    "watson_test": "twosample.univariate",
    "weighted_histogram": "selection.yields",
    "weighted_yield": "selection.yields",
    "wilks_test": "discovery.formulas",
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
