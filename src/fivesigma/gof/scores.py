"""Making a two-sample test blind to a model's fitted parameters."""

from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError
from fivesigma.core.nuisance import Nuisance, nuisances_of, with_nuisances
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed
from fivesigma.core.threads import threaded_map
from fivesigma.pairs.metric import metric_space

MAX_SCORES = 500
_GLANCED = 200_000
_ANCHORS = 4096
# Directions in which the scores vary less than this, relatively, change no shape.
_FLAT = 1e-7


def with_scores(
    data: Sample, drawn: Sample, at_data: Floats, at_drawn: Floats
) -> tuple[Sample, Sample]:
    """Scores are ∂ log(density)/∂ parameter, in units that make them comparable."""
    return _carrying(data, drawn, at_data, at_drawn, at_drawn, floor=_FLAT)


def with_given_scores(
    data: Sample, drawn: Sample, scores: Any, seed: Seed
) -> tuple[Sample, Sample]:
    """From a user's scores: of the simulation, or a pair, of the data and of the simulation."""
    is_pair = isinstance(scores, tuple) and len(scores) == 2 and len(scores[0]) == len(data)
    at_drawn = _checked(scores[1] if is_pair else scores, len(drawn))
    units = np.maximum(at_drawn[:: len(drawn) // _GLANCED + 1].std(axis=0), 1e-300)
    at_drawn = (at_drawn / units).astype(np.float32)
    if not is_pair:
        first, second = _of_neighbours(data, drawn, at_drawn, seed)
        return _carrying(data, drawn, first, second, at_drawn, 0.0)
    at_data = _checked(scores[0], len(data))
    if at_data.shape[1] != at_drawn.shape[1]:
        raise InputError("the data's scores and the simulation's must have the same columns.")
    return _carrying(data, drawn, at_data / units, at_drawn, at_drawn, 0.0)


def _checked(scores: Any, count: int) -> Floats:
    array = as_numbers(getattr(scores, "values", scores), "scores")
    if array.ndim not in (1, 2) or len(array) != count or not 0 < array.size <= MAX_SCORES * count:
        raise InputError(
            f"scores has shape {array.shape}; give a row for each of the {count:,} events, and a "
            f"column for each of up to {MAX_SCORES} parameters."
        )
    if not np.isfinite(array).all():
        raise InputError("scores has NaN or infinite values; fix them.")
    return array.reshape(count, -1)


def _of_neighbours(data: Sample, drawn: Sample, scores: Floats, seed: Seed) -> list[Floats]:
    """The scores at the nearest of some simulated events: one function, for both samples."""
    from scipy.spatial import KDTree

    points = metric_space(data.values, drawn.values, "std", data.names).points
    anchors = seed.generator("anchors").choice(len(drawn), min(len(drawn), _ANCHORS), False)
    tree = KDTree(points[:, len(data) + anchors].T)
    parts = slices(points.shape[1], 1 << 15)
    nearest = np.concatenate(list(threaded_map(lambda p: tree.query(points[:, p].T)[1], parts)))
    nearest[len(data) + anchors] = np.asarray(tree.query(tree.data, 2)[1])[:, 1]  # not itself
    return np.split(scores[anchors][nearest], [len(data)])


def _carrying(
    data: Sample, drawn: Sample, at_data: Floats, at_drawn: Floats, slopes: Floats, floor: float
) -> tuple[Sample, Sample]:
    glance = slice(None, None, len(drawn) // _GLANCED + 1)
    covariance = np.atleast_2d(np.cov(slopes[glance].T, aweights=np.abs(drawn.shares[glance])))
    values, vectors = np.linalg.eigh(covariance)
    is_real = values > max(_FLAT * values.max(), floor)
    if not is_real.any():
        return data, drawn
    rotation = (vectors[:, is_real] / np.sqrt(values[is_real])).astype(np.float32)

    def white(scores: Floats) -> Floats:
        return np.asarray(scores.astype(np.float32, copy=False) @ rotation)

    def carrier(sample: Sample, nuisance: Nuisance) -> Sample:
        weights = np.broadcast_to(1.0, len(sample)) if sample.weights is None else sample.weights
        return Sample(sample, weights=with_nuisances(weights, (*nuisances_of(weights), nuisance)))

    own = white(slopes)
    return (
        carrier(data, Nuisance("model", None, white(at_data))),
        carrier(drawn, Nuisance("model", own, own if at_drawn is slopes else white(at_drawn))),
    )
