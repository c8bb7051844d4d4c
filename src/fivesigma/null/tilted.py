"""The far tail by importance sampling: an unbiased estimate of the resampling p-value itself.

exp(θT) is a Gaussian average of linear tilts (Hubbard and Stratonovich). So each draw picks a
random field in the span of the leading eigenvectors, and then labels that lean along it. The
eigenvectors only steer: weights are exact, and so is the T that decides whether a draw counts.
"""

import math
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Array, Floats, slices
from fivesigma.core.progress import progress
from fivesigma.core.threads import threaded_map
from fivesigma.null.scan import Scan
from fivesigma.null.spectrum import Spectrum
from fivesigma.null.statistic import Tail

_PILOT_DRAWS = 128
_PILOT_ROUNDS = 3
_FIRST_DRAWS = 1024
_DRAWS_PER_TASK = 128
# Eigenvalues are left untilted while that costs less than this in the log of the variance.
_UNTILTED = 0.1
# Tilting is poor if fewer of its draws than this count, by effective size.
_MIN_EFFICIENCY = 0.003
# Memory: eigenvectors hold no more numbers than this.
_VECTOR_BUDGET = 1 << 27


@dataclass
class _Proposal:
    """Tilted draws for one member of the scan."""

    scan: Scan
    member: int
    spectrum: Spectrum
    target: float
    # How strongly the labels follow a field, compared with Gaussians. Bits saturate.
    response: float = 1.0
    drawn: int = 0

    def draw(self, count: int) -> tuple[Array, Floats, float]:
        """States, their log weights, and the response that they showed."""
        labels, seed = self.scan.statistic.labels, self.scan.seed
        pulls = 2 * max(self.spectrum.mixture.tilt(self.target), 0.0) * self.spectrum.values
        tails = np.cumsum(np.square(np.maximum(pulls, 0))[::-1])[::-1] / 2
        pulls = np.minimum(pulls[: max(1, int((tails > _UNTILTED).sum()))], 0.999).clip(0)
        vectors = np.ascontiguousarray(self.spectrum.vectors[:, : len(pulls)].T)
        strengths = np.sqrt(pulls / self.response)
        normals = seed.generator(f"fields {self.member} {self.drawn}").standard_normal(
            (count, len(pulls))
        )
        modes = normals / np.sqrt(1 - pulls)
        key, first = seed.key(f"tilted {self.member}"), self.drawn
        self.drawn += count

        def lean(part: slice) -> tuple[Array, Floats, Floats]:
            fields = (modes[part] * strengths).astype(np.float32) @ vectors
            states, log_ratio = labels.draw_tilted(key, first + part.start, fields)
            np.subtract(states, np.float32(labels.mean), out=fields)
            return states, log_ratio, fields @ vectors.T / labels.deviation

        step = int(np.clip((1 << 21) // labels.size, 1, _DRAWS_PER_TASK))
        parts = zip(*threaded_map(lean, slices(count, step), "Tilting"), strict=True)
        states, log_ratio, projections = map(np.concatenate, parts)
        # The field is summed out with a normalised guess of it from the labels.
        misses = modes - strengths * projections
        log_weights = log_ratio + 0.5 * (normals**2 - misses**2 - np.log1p(-pulls)).sum(axis=1)
        applied = modes * strengths**2
        shown = (applied * projections).sum() / max((applied * modes * strengths).sum(), 1e-300)
        return states, log_weights, float(shown)

    def tune(self) -> None:
        for _ in range(_PILOT_ROUNDS if self.target > 0 else 0):
            _, _, shown = self.draw(_PILOT_DRAWS)
            self.response = float(np.clip(shown, 0.2, 5.0))


def tilted_tail(scan: Scan, rel_error: float, max_draws: int) -> Tail | None:
    """None where tilting is poor."""
    statistic = scan.statistic
    proposals = _proposals(scan)
    log_terms: list[list[Floats]] = [[] for _ in proposals]
    wanted = np.maximum(_FIRST_DRAWS * statistic.shares, _PILOT_DRAWS).astype(int)
    total = 0
    with progress("Far tail", 1.0) as advance:
        done = 0.0
        while True:
            for proposal, terms, count in zip(proposals, log_terms, wanted, strict=True):
                terms += [
                    _log_terms(proposal, p.stop - p.start) for p in slices(count, statistic.batch)
                ]
            total += int(wanted.sum())
            joined = [np.concatenate(terms) for terms in log_terms]
            peak = max(terms.max() for terms in joined)
            if peak == -math.inf:
                return None
            scaled = [np.exp(terms - peak) for terms in joined]
            estimate = sum(terms.mean() for terms in scaled)
            deviations = np.array([terms.std() for terms in scaled]) / estimate
            counts = np.array([len(terms) for terms in scaled])
            error = math.sqrt(float((deviations**2 / counts).sum()))
            if error <= rel_error or total >= max_draws:
                return Tail.from_log(peak + math.log(estimate), error, "tilted", total)
            if total >= 4 * _FIRST_DRAWS and error**2 * total * _MIN_EFFICIENCY > 1:
                return None
            advance(max(0.0, (rel_error / error) ** 2 - done))
            done = max(done, (rel_error / error) ** 2)
            more = min(
                total * np.clip(1.1 * (error / rel_error) ** 2 - 1, 0.25, 3), max_draws - total
            )
            # Half by the spread seen so far; half by share, since a poor member hides its spread.
            wanted = (more * (deviations / deviations.sum() + statistic.shares) / 2).astype(int) + 1


def _log_terms(proposal: _Proposal, count: int) -> Floats:
    states, log_weights, _ = proposal.draw(count)
    reached = proposal.scan.reached(proposal.scan.statistic.evaluate(states))
    # A state that several members flag is shared between them, so it is counted once in all.
    shared = log_weights - np.log(np.maximum(reached.sum(axis=1), 1))
    return np.where(reached[:, proposal.member], shared, -np.inf)


def _proposals(scan: Scan) -> list[_Proposal]:
    proposals = []
    largest = _VECTOR_BUDGET // (4 * scan.statistic.labels.size * len(scan.members))
    for member, level in enumerate(scan.thresholds):
        spectrum = scan.spectra[member]
        doubled = 2 * spectrum.mixture.tilt(level)
        missed = doubled**2 * float(np.mean(np.square(spectrum.rest).sum(axis=0))) / 2
        block = min(16 if missed < 0.3 else 64 if missed < 2 else 128, max(4, largest))
        if block > 16 or spectrum.operator.noise:
            (spectrum,) = scan.find_spectra([member], block, coarse=False)
        proposals.append(_Proposal(scan, member, spectrum, level))
        proposals[-1].tune()
    return proposals
