"""The χ² of a curve through points."""

from typing import Self

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.fitting.costs import WORST, Cost, Response, Thrower
from fivesigma.fitting.data import Points
from fivesigma.fitting.shapes import Shape


class LeastSquares(Cost):
    title = "χ² of points"
    has_terms = True

    def __init__(self, curve: Shape, points: Points, y: Floats | None = None) -> None:
        self.curve, self.points, self.size = curve, points, len(points.y)
        self.y = points.y if y is None else y

    def rows(self, theta: Floats) -> Floats:
        return self.points.whitened(self.curve.raw(self.points.x, theta) - self.y)

    def __call__(self, theta: Floats) -> float:
        residuals = self.rows(theta)
        return value if (value := float(residuals @ residuals)) < WORST else WORST

    def response(self, terms: Floats) -> Response:
        return Response(terms, np.ones(len(terms)), np.ones(len(terms)))

    def fault(self, theta: Floats) -> str | None:
        return None if self(theta) < WORST else "the function is not finite at every point"

    def thrower(self, theta: Floats) -> Thrower:
        means = self.curve.raw(self.points.x, theta)
        return lambda rng: means + self.points.noise(rng)

    def on(self, data: Floats) -> Self:
        return type(self)(self.curve, self.points, data)

    def has_data_of(self, other: Cost) -> bool:
        return isinstance(other, LeastSquares) and all(
            np.array_equal(getattr(self.points, name), getattr(other.points, name))
            for name in ("x", "y", "errors")
        )
