import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skrobust import theory


def test_vc_bound_of_a_small_network():
    # Layers 2-4-4-1 hold 12 + 20 + 5 = 37 parameters, and log2(2 (30e)²) = 13.69917.
    bound = theory.vc_dimension_bound(depth=2, width=4, n_features=2)
    assert bound == pytest.approx(3 * 38 * 13.69917)


def test_risk_bound_adds_the_five_terms():
    bound = theory.ell_risk_bound(
        4_000_000, vc_dimension=4, misspecification=0.1, epsilon=0.01, confidence_level=0.9
    )
    # The fourth term is the root of 8 log(20) / 4e6.
    assert bound == pytest.approx(0.3 + 0.2912 + 0.0145734 + 0.00244775 + 0.01)


def test_risk_bound_says_nothing_below_112_000_rows_per_dimension():
    assert theory.ell_risk_bound(111_000 * 500, vc_dimension=500) > 1
    assert theory.ell_risk_bound(113_000 * 500, vc_dimension=500) < 1


@pytest.mark.parametrize(
    ("n_samples", "smoothness", "n_features", "depth", "width"),
    [
        (1, 1, 1, 65, 342),
        (1, 0.5, 1, 65, 342),
        (1, 1.01, 1, 21 * 4 * 3 + 2, 38 * 4 * 3 * 3),
        (4096, 2, 2, 21 * 4 * 4 * 5 + 4, 38 * 4 * 9 * 4 * 3),
        (4097, 2, 2, 21 * 4 * 5 * 6 + 4, 38 * 4 * 9 * 4 * 3),
        (5**10, 2, 1, 21 * 4 * 5 * 6 + 2, 38 * 4 * 3 * 3),
    ],
)
def test_network_size_uses_the_strict_floor(n_samples, smoothness, n_features, depth, width):
    size = theory.holder_network_size(n_samples, smoothness=smoothness, n_features=n_features)
    assert size == (depth, width)


def test_a_rough_outer_stage_slows_the_inner_one():
    assert theory.effective_smoothness([3, 0.5, 4, 0.5]) == [0.75, 0.25, 2, 0.5]
    stages = {"smoothness": [2, 0.5], "n_inputs": [4, 1]}
    assert theory.composed_rate(2**12, **stages) == pytest.approx(1 / 4)
    # The two stages need 16 and 8 blocks.
    depth = (21 * 4 * 16 * 7 + 8) + (21 * 8 * 6 + 2) + 1
    size = theory.composed_network_size(2**12, n_outputs=[3, 1], **stages)
    assert size == (depth, 3 * 114 * 4 * 81 * 16)


def test_rates_at_round_numbers():
    assert theory.holder_rate(10**5, smoothness=2, n_features=1) == pytest.approx(0.01)
    assert theory.sup_norm_network_size(3**6, smoothness=2, n_features=2) == pytest.approx(3)
    rate = theory.sup_norm_rate(10**4, smoothness=1, n_features=2)
    assert rate == pytest.approx(0.1742083)
    assert theory.sup_norm_rate(10**4, smoothness=3, n_features=2, besov_index=1) == rate


@settings(max_examples=30)
@given(n=st.integers(3, 10**9), smoothness=st.floats(0.1, 8), d=st.integers(1, 30))
def test_rates_are_ordered(n, smoothness, d):
    rate = theory.holder_rate(n, smoothness=smoothness, n_features=d)
    assert rate == theory.composed_rate(n, smoothness=[smoothness], n_inputs=[d])
    assert rate < theory.holder_rate(n, smoothness=smoothness, n_features=d + 1)
    assert rate < theory.sup_norm_rate(n, smoothness=smoothness, n_features=d) < 1


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (theory.holder_rate, {"smoothness": math.nan, "n_features": 1}, "smoothness"),
        (theory.holder_network_size, {"smoothness": 1, "n_features": 0}, "n_features"),
        (theory.ell_risk_bound, {"vc_dimension": 1, "confidence_level": 1}, "confidence_level"),
        (theory.ell_risk_bound, {"vc_dimension": 1, "epsilon": -1}, "epsilon"),
        (theory.composed_rate, {"smoothness": [1, 2], "n_inputs": [1]}, "Each stage"),
        (theory.composed_rate, {"smoothness": [1], "n_inputs": [0]}, "n_inputs"),
        (theory.sup_norm_rate, {"smoothness": 1, "n_features": 2, "besov_index": 2}, "besov"),
    ],
)
def test_bad_arguments_are_named(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(100, **arguments)
