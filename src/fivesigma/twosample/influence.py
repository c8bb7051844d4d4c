"""How fitted parameters move the events' charges when the labels change.

The charges become v = amplitude × ξ − response (causesᵀ ξ), for standardised labels ξ. For weights
from a fit, that passes each draw through the fit. For a model's sample, it takes off whatever a
change of the parameters could have explained, so that it no longer matters how they were fitted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.nuisance import Nuisance, nuisances_of
from fivesigma.core.sample import Sample
from fivesigma.core.sums import column_dots
from fivesigma.pairs.cells import Cells

Sums = Callable[[Floats], Floats]

_KEPT_ON_CELLS = 0.99


@dataclass(frozen=True)
class Influence:
    response: Floats  # (events, parameters)
    causes: Floats  # (units, parameters)

    def taken(self, labels: Floats) -> Floats:
        """From the charges, for each column of standardised labels."""
        return (self.response @ (self.causes.T @ labels)).astype(labels.dtype, copy=False)

    def returned(self, fields: Floats) -> Floats:
        """The transpose of `taken`."""
        return (self.causes @ (self.response.T @ fields)).astype(fields.dtype, copy=False)

    def mean_shift(self, kernel: Sums, amplitudes: Floats, groups: Indices | None) -> float:
        """What it adds to the null mean of vᵀKv, where `kernel` applies K to columns."""
        fields = kernel(self.response.astype(float))
        causes = self.causes if groups is None else self.causes[groups]
        crossed = np.einsum("i,ij,ij->", amplitudes, fields, causes)
        return float(np.vdot(self.response.T @ fields, self.causes.T @ self.causes) - 2 * crossed)

    def on_cells(self, cells: Cells, amplitudes: Floats) -> Influence | None:
        """None unless the causes are a smooth function of position, as a model's scores are."""
        index, count = np.asarray(cells.index), len(cells.mass)

        def summed(column: Floats) -> Floats:
            return np.asarray(np.bincount(index, column, count), float)

        response = _columns(summed, self.response)
        causes = _columns(lambda column: summed(amplitudes * column), self.causes)
        causes /= np.sqrt(cells.mass.clip(1e-300))[:, None]
        kept = column_dots(causes, causes) / column_dots(self.causes, self.causes).clip(1e-300)
        return Influence(response, causes) if kept.min() > _KEPT_ON_CELLS else None

    def of_rows(self, events: Indices, units: Indices) -> Influence:
        return Influence(self.response[events], self.causes[units])


def find_influence(
    a: Sample, b: Sample, charges: Floats, amplitudes: Floats, measure: Floats, by_unit: Sums
) -> Influence | None:
    """`charges` are the observed ones, and `by_unit` sums one value for each event over groups."""
    sides = [{each.origin: each for each in nuisances_of(s.weights)} for s in (a, b)]
    parts = (slice(0, len(a)), slice(len(a), None))
    responses: list[Floats] = []
    causes: list[Floats] = []
    # The weights' own fits come first, since a blind test must be blind to their part too.
    for nuisance in sorted((sides[0] | sides[1]).values(), key=lambda n: n.covariance is None):
        response = np.zeros((len(charges), nuisance.influence.shape[1]), np.float32, order="F")
        influence = np.zeros_like(response)
        for side, rows in zip(sides, parts, strict=True):
            if (own := side.get(nuisance.origin)) is not None:
                influence[rows] = own.influence
                _fill_response(response[rows], own, charges[rows])
        if nuisance.covariance is not None:
            cause = _with_whole_covariance(_columns(by_unit, influence), nuisance.covariance)
        else:
            influence -= (measure @ influence).astype(np.float32)
            cause = _columns(lambda column: by_unit(amplitudes * column), influence)
            for earlier, its_cause in zip(responses, causes, strict=True):
                cause -= its_cause @ (earlier.T @ influence)
            cause = cause @ np.linalg.pinv(influence.T @ response, 1e-5).T
        responses.append(response)
        causes.append(cause)
    if len(responses) <= 1:
        return Influence(responses[0], causes[0]) if responses else None
    return Influence(np.hstack(responses), np.hstack(causes))


def _fill_response(out: Floats, nuisance: Nuisance, charges: Floats) -> None:
    if nuisance.slopes is not None:
        for column, slopes in zip(out.T, nuisance.slopes.T, strict=True):
            # A sample keeps its total, whatever the parameters.
            column[:] = charges * (charges @ slopes / charges.sum() - slopes)


def _columns(function: Sums, matrix: Floats) -> Floats:
    return np.array([function(column) for column in matrix.T], np.float32).T


def _with_whole_covariance(causes: Floats, covariance: Floats) -> Floats:
    """Events that were fitted, but not tested, moved the parameters too: noise stands in."""
    causes = causes - causes.mean(axis=0)
    values, vectors = np.linalg.eigh(covariance - causes.T @ causes)
    noise = np.random.default_rng(0).choice([-1.0, 1.0], causes.shape)
    noise = (noise - noise.mean(axis=0)) / len(causes) ** 0.5
    return np.asarray(causes + noise @ (vectors * np.sqrt(values.clip(0))).T, np.float32)
