"""Deterministic simulators on the unit cube. No default of the library was tuned on them."""

import numpy as np
from scipy.special import ellipk, ndtr
from scipy.stats import qmc

from benchmarks._data import Curve, Task
from skrobust._utils._typing import Array


def _inputs(X: Array, *ranges: tuple[float, float]) -> Array:
    low, high = np.transpose(ranges)
    return (low + (high - low) * X).T


def pendulum(X: Array) -> Array:
    """The period of a pendulum that swings wide."""
    length, amplitude = _inputs(X, (0.2, 2), (0.1, 2.9))
    return 4 * np.sqrt(length / 9.81) * ellipk(np.sin(amplitude / 2) ** 2)


def etalon(X: Array) -> Array:
    """The share of light that passes between two mirrors."""
    phase, reflectance = _inputs(X, (1, 9), (0.1, 0.5))
    return 1 / (1 + 4 * reflectance / (1 - reflectance) ** 2 * np.sin(phase / 2) ** 2)


def shock_absorber(X: Array) -> Array:
    """The position of a damped spring some time after its release."""
    frequency, damping, time = _inputs(X, (2, 5), (0.05, 0.6), (0, 2))
    phase = frequency * np.sqrt(1 - damping**2) * time
    swing = np.cos(phase) + damping / np.sqrt(1 - damping**2) * np.sin(phase)
    return np.exp(-damping * frequency * time) * swing


def call_option(X: Array) -> Array:
    """Black and Scholes's price, for a strike of 1."""
    spot, years, rate, volatility = _inputs(X, (0.7, 1.3), (0.1, 2), (0, 0.08), (0.1, 0.5))
    spread = volatility * np.sqrt(years)
    upper = (np.log(spot) + rate * years) / spread + spread / 2
    return spot * ndtr(upper) - np.exp(-rate * years) * ndtr(upper - spread)


def heat_exchanger(X: Array) -> Array:
    """The heat that passes between opposed flows. It has a crease where their capacities match."""
    hot, cold, conductance, gap = _inputs(X, (0.5, 4), (0.5, 4), (0.5, 8), (20, 90))
    smaller = np.minimum(hot, cold)
    ratio = (smaller / np.maximum(hot, cold)).clip(max=1 - 1e-9)
    decay = np.exp(-conductance / smaller * (1 - ratio))
    return gap * smaller * (1 - decay) / (1 - ratio * decay)


def pipe(X: Array) -> Array:
    """The pressure that a turbulent flow loses, by Haaland's friction factor."""
    flow, bore, length, roughness, viscosity = _inputs(
        X, (0.002, 0.02), (0.04, 0.15), (10, 200), (1e-6, 5e-4), (5e-7, 3e-6)
    )
    speed = 4 * flow / (np.pi * bore**2)
    drag = (roughness / bore / 3.7) ** 1.11 + 6.9 * viscosity / (speed * bore)
    return 500 * speed**2 * length / bore / (1.8 * np.log10(drag)) ** 2


def projectile(X: Array) -> Array:
    """The height of a ball after two seconds of flight through moving air, by 200 time steps."""
    speed, angle, mass, drag, wind, height = _inputs(
        X, (10, 50), (0.2, 1.3), (0.05, 0.5), (5e-4, 4e-3), (-8, 8), (0, 5)
    )
    across, up = speed * np.cos(angle) - wind, speed * np.sin(angle)
    for _ in range(200):
        braking = 0.01 * drag / mass * np.hypot(across, up)
        across, up = across * (1 - braking), up * (1 - braking) - 0.0981
        height = height + 0.01 * up
    return height


def beam(X: Array) -> Array:
    """How far the tip of a cantilever moves under two loads and its own weight."""
    length, width, depth, modulus, down, side, density = _inputs(
        X, (1, 3), (0.03, 0.1), (0.05, 0.2), (6e10, 2e11), (100, 2e3), (0, 800), (2700, 7800)
    )
    load = down + 3 / 8 * 9.81 * density * length * width * depth
    return 4 * length**3 / (modulus * width * depth) * np.hypot(load / depth**2, side / width**2)


SIMULATORS = [
    Curve(function.__name__.replace("_", " "), function, n_features)
    for function, n_features in [
        (pendulum, 2),
        (etalon, 2),
        (shock_absorber, 3),
        (call_option, 4),
        (heat_exchanger, 4),
        (pipe, 5),
        (projectile, 6),
        (beam, 7),
    ]
]


def simulate(simulator: Curve, n_runs: int, seed: int) -> Task:
    """Run a simulator on a Latin hypercube, and at 10,000 test points within the runs' range."""
    rng = np.random.default_rng([seed, n_runs])
    X = qmc.LatinHypercube(simulator.n_features, rng=rng).random(n_runs)
    X_test = rng.uniform(X.min(axis=0), X.max(axis=0), (10_000, simulator.n_features))
    y, y_test = simulator.function(X), simulator.function(X_test)
    return Task(f"{simulator.name}, {n_runs} runs", seed, X, y, X_test, y_test)


def largest_error(prediction: Array, task: Task) -> float:
    """Return the largest error over the output's deviation. Below a thousandth, all are equal."""
    return max(float(np.abs(prediction - task.y_test).max() / task.y_test.std()), 1e-3)
