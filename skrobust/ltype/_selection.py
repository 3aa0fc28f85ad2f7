"""Chen's estimator: the fits whose test statistic is within ε of the lowest.

The test is `skrobust._utils._ell.select_epsilon_minimizers`. It chooses the initial fit, and it
admits candidates to the stack.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from skrobust._contamination._data import dither_targets
from skrobust._contamination._posterior import MAX_ROW_COUNT, OutlierPosterior
from skrobust._preprocessing._rows import effective_size
from skrobust._utils._ell import EpsilonMinimizers, row_tests, select_epsilon_minimizers
from skrobust._utils._typing import Array
from skrobust.ltype._initial_fits import InitialFit

Report = dict[str, dict[str, float]]
# The default ε, times √n. A mean of t has a standard error of up to 0.5 / √n.
EPSILON_FACTOR = 3.0
CHALLENGER_SHIFTS = (-1, -0.25, 0.25, 1)  # In scales of the noise


class MixtureDensity:
    """The density of the targets that are at no point mass, with its mode moved by `shift`."""

    def __init__(self, posterior: OutlierPosterior, shift: Array | float = 0.0) -> None:
        self.mixture, data = posterior.mixture, posterior.data
        is_continuous = posterior.is_continuous
        index = np.flatnonzero(is_continuous)[:: -(-is_continuous.sum() // MAX_ROW_COUNT)]
        mode = (posterior.noise.mode + shift)[index]
        self.data = dither_targets(data.take(index))
        self.noise = self.mixture.locate(self.data)._replace(mode=mode)
        self.rates = self.mixture.compute_rates(self.data)
        # Equal seeds give nearby densities nearby draws, so their statistics share the error.
        rng, count = np.random.default_rng(0), -(-MAX_ROW_COUNT // len(index))
        self.points = np.vstack(
            [self.data.y, self.mixture.sample(self.rates, self.noise, count, rng)]
        )
        self.values = self.compute_density(self.points)

    def compute_density(self, y: Array) -> Array:
        """Return the density at targets of shape (m, n)."""
        densities = np.exp(self.mixture.compute_log_densities(y, self.noise))
        return np.einsum("kmn,kn->mn", densities, self.rates / self.rates.sum(axis=0))

    def compute_tests(self, challenger: "MixtureDensity") -> Array:
        """Return t for each row, with P(q > p) estimated from draws of this density."""
        prefers_challenger = challenger.compute_density(self.points) > self.values
        return prefers_challenger[0] - prefers_challenger[1:].mean(axis=0)


@dataclass(frozen=True)
class EllTest:
    """The user's `sigma`, in standardized units, and `epsilon`. None leaves one to the data."""

    sigma: float | None
    epsilon: float | None

    def select(self, densities: list[MixtureDensity]) -> EpsilonMinimizers:
        """Test the `densities`, or with a `sigma`, the Gaussians that have their modes."""
        data = densities[0].data
        automatic = EPSILON_FACTOR / np.sqrt(effective_size(data.weights))
        epsilon = automatic if self.epsilon is None else self.epsilon
        if self.sigma is None:
            return select_epsilon_minimizers(
                densities, MixtureDensity.compute_tests, data.weights, epsilon
            )
        modes = [each.mixture.transformer.inverse_transform(each.noise.mode) for each in densities]
        compute_tests = partial(row_tests, data.y, sigma=self.sigma)
        return select_epsilon_minimizers(modes, compute_tests, data.weights, epsilon)

    def select_initial_fit(self, fits: dict[str, InitialFit]) -> tuple[InitialFit, Report]:
        """Return the ε-minimizer with the highest score, and a report on each fit."""
        statistics, accepted = self.select([MixtureDensity(fit.posterior) for fit in fits.values()])
        scores = [fit.score for fit in fits.values()]
        chosen = list(fits)[np.where(accepted, scores, -np.inf).argmax()]
        pairs = zip(fits, statistics.tolist(), strict=True)
        return fits[chosen], {name: {"statistic": t, "chosen": name == chosen} for name, t in pairs}

    def select_shifts(self, posterior: OutlierPosterior, shifts: Array) -> EpsilonMinimizers:
        """Test the density of `posterior` with its mode moved by each row of `shifts`."""
        return self.select([MixtureDensity(posterior, shift) for shift in shifts])

    def compute_statistic(self, posterior: OutlierPosterior, shifts: Array) -> float:
        """Return T / n of the fitted density, against itself moved by `shifts` or a constant."""
        constant_shifts = np.outer([0, *CHALLENGER_SHIFTS], posterior.noise.compute_scale())
        return float(
            self.select_shifts(posterior, np.vstack([constant_shifts, shifts])).statistics[0]
        )
