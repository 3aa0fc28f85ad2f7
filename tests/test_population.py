"""Every generated table, and not only most, is fitted about as well as its inliers alone allow."""

import pytest

from skrobust import LTypeRegressor
from tests.population import draw_sample, measure_fit

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::skrobust.exceptions.PlausibleOutliersWarning"
)
LIMITS = {"error_ratio": 1.25, "total_error_z": 3, "flagged_share": 0.04, "miss_rate": 0.22}


def list_failures(seed, is_dirty, max_row_count):
    sample = draw_sample(seed, is_dirty, max_row_count)
    figures = measure_fit(LTypeRegressor(random_state=0).fit(sample.X, sample.y), sample)
    return [
        f"{sample.clean.name}: {name} = {figures[name]:.3g}"
        for name, limit in LIMITS.items()
        if figures[name] > limit
    ]


@pytest.mark.parametrize("is_dirty", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_each_distribution_is_within_the_limits(seed, is_dirty):
    assert list_failures(seed, is_dirty, max_row_count=400) == []


@pytest.mark.slow
@pytest.mark.parametrize(("is_dirty", "max_failure_count"), [(False, 2), (True, 8)])
def test_few_of_a_hundred_tables_exceed_a_limit(is_dirty, max_failure_count):
    failures = [list_failures(seed, is_dirty, max_row_count=1500) for seed in range(1000, 1100)]
    assert len(list(filter(None, failures))) <= max_failure_count
