"""Tables with one kind of structure or of error each, and their true means."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    mean: np.ndarray
    outlier_mask: np.ndarray | bool = False


def make_growth_with_lost_digits(rng):
    X, is_outlier = rng.random((400, 3)), rng.random(400) < 0.08
    mean = np.exp(6 * X[:, 0] + X[:, 1])
    return Case(
        X, mean * rng.lognormal(-0.02, 0.2, 400) / np.where(is_outlier, 5, 1), mean, is_outlier
    )


def make_sparse_end_of_a_curve(rng):
    x = np.r_[rng.uniform(0, 1, 40), -1, 1.8, 3.5]
    mean = np.sin(2 * x) - x
    return Case(x[:, None], mean + rng.normal(0, 0.01, 43), mean)


def make_noise_that_grows(rng):
    X, is_outlier = rng.random((500, 3)), rng.random(500) < 0.05
    sizes = 0.02 * np.exp(4 * X[:, 2])
    errors = rng.normal(size=500) + is_outlier * rng.choice([-10, 10], 500)
    return Case(X, X[:, 0] - X[:, 1] + sizes * errors, X[:, 0] - X[:, 1], is_outlier)


def make_high_step(rng):
    X = rng.random((300, 4))
    mean = X[:, 1] - 0.5 + 8 * (X[:, 0] > 0.92)
    return Case(X, mean + rng.normal(0, 0.1, 300), mean)


def make_boom_of_two_years(rng):
    region, year = np.divmod(np.arange(480), 12)
    mean = rng.normal(size=40)[region] + year / 10 + 1.5 * ((region == 7) & (year < 2))
    return Case(np.c_[year, np.eye(40)[region]], mean + rng.normal(0, 0.1, 480), mean)


def make_stuck_sensor(rng):
    X, is_outlier = np.c_[rng.random((400, 2)), np.arange(400)], abs(np.arange(400) - 150) < 4
    mean = np.sin(4 * X[:, 0]) + X[:, 1]
    return Case(X, mean + rng.normal(0, 0.1, 400) + 60 * is_outlier, mean, is_outlier)


def make_mostly_zeros(rng):
    X = rng.random((500, 2))
    amounts = (1 + X[:, 0]) * rng.gamma(3, 1 / 3, 500)
    return Case(X, amounts * (rng.random(500) < 0.2), 0.2 * (1 + X[:, 0]))


def make_sentinel_among_the_targets(rng):
    X, is_outlier = rng.random((400, 2)), rng.random(400) < 0.2
    mean = 6 * X[:, 0] - 3
    return Case(X, np.where(is_outlier, 1, mean + rng.normal(0, 0.3, 400)), mean, is_outlier)


def make_miscalibrated_source(rng):
    X, is_outlier = rng.random((500, 2)), rng.random(500) < 0.3
    mean = np.sin(5 * X[:, 0]) + X[:, 1]
    return Case(X, mean + rng.normal(0, 0.1, 500) + 0.5 * is_outlier, mean, is_outlier)


def make_long_tail_of_no_effect(rng):
    X = np.c_[rng.random(500), rng.standard_cauchy((500, 3))]
    return Case(X, X[:, 0] - 0.5 + rng.normal(0, 0.3, 500), X[:, 0] - 0.5)


def make_swapped_fields(rng):
    X, is_outlier = rng.normal([70, 170], [10, 8], (150, 2)), np.arange(150) < 1
    mean = X[:, 0] - 0.1 * X[:, 1] + 0.01 * (X[:, 0] - 70) ** 2
    return Case(
        np.where(is_outlier[:, None], X[:, ::-1], X), mean + rng.normal(0, 2, 150), mean, is_outlier
    )


def make_feature_in_a_wrong_unit(rng):
    X, is_outlier = rng.random((600, 2)), rng.random(600) < 0.15
    mean = np.sin(12 * X[:, 0]) + np.cos(6 * X[:, 1])
    X[is_outlier, 0] = 1.5 + 100 * X[is_outlier, 0]
    return Case(X, mean + rng.normal(0, 0.15, 600), mean, is_outlier)


def make_costs_with_a_few_huge_errors(rng):
    X, is_outlier = rng.random((600, 2)), np.arange(600) < 2
    mean = np.exp(X[:, 0])
    return Case(
        X, mean * np.where(is_outlier, 300, rng.lognormal(-1.125, 1.5, 600)), mean, is_outlier
    )


def make_nine_standards(rng):
    x, is_outlier = np.arange(9.0), np.arange(9) == 3
    mean = 0.1 * (x - 3) ** 2 + x - 4
    return Case(x[:, None], mean + rng.normal(0, 0.05, 9) + 0.8 * is_outlier, mean, is_outlier)


def make_skewed_noise(rng):
    X = rng.random((1500, 1))
    return Case(X, 2 * X[:, 0] - 2 + rng.gamma(0.5, 1, 1500), 2 * X[:, 0] - 1.5)


def make_effect_along_a_long_tail(rng):
    X = np.c_[rng.standard_t(1.5, 500), rng.random(500)]
    mean = X[:, 0] + np.sin(6 * X[:, 1])
    return Case(X, mean + rng.normal(0, 0.1, 500), mean)


def make_detail_finer_than_the_fit(rng):
    x, run = np.linspace(-2, 2, 1200), np.arange(1200) // 3
    mean = np.where((rng.random(400) < 0.1)[run], rng.uniform(-2, 2, 400)[run], x)
    return Case(x[:, None], mean + rng.normal(0, 0.05, 1200), mean)
