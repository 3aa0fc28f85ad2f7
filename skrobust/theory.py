"""Bounds, rates and network sizes from the theory behind the two estimators.

These are calculators, not advice. The bounds say nothing at any usual sample size, the
prescribed networks are far larger than a good fit needs, and rates leave out their constants.

The sources are Chen, *Robust nonparametric regression based on deep ReLU neural networks*, and
Imaizumi, *Sup-norm convergence of deep neural network estimator for nonparametric regression by
adversarial training*. The sup-norm formulas are the standard minimax ones, which the second
paper reports reaching; they are restated here, not quoted from it.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

from skrobust._utils._validation import check_number, check_share

__all__ = [
    "NetworkSize",
    "composed_network_size",
    "composed_rate",
    "effective_smoothness",
    "ell_risk_bound",
    "holder_network_size",
    "holder_rate",
    "sup_norm_network_size",
    "sup_norm_rate",
    "vc_dimension_bound",
]


class NetworkSize(NamedTuple):
    """The number of hidden layers of a network, and the number of units in each."""

    depth: int
    width: int


def vc_dimension_bound(*, depth: int, width: int, n_features: int) -> float:
    """Bound the VC-subgraph dimension of ReLU networks of one shape (Chen, Proposition 1).

    Parameters
    ----------
    depth, width : int
        The number of hidden layers, and of units in each.
    n_features : int
        The number of inputs.

    Returns
    -------
    float
        (L + 1)(s + 1) log₂(2 (2e (L + 1)(pL / 2 + 1))²), for depth L, width p and s parameters.

    Examples
    --------
    >>> from skrobust.theory import vc_dimension_bound
    >>> round(vc_dimension_bound(depth=3, width=48, n_features=8))
    461866
    """
    _check_positive(depth=depth, width=width, n_features=n_features)
    n_parameters = width**2 * (depth - 1) + width * (depth + n_features + 1) + 1
    base = 2 * math.e * (depth + 1) * (width * depth / 2 + 1)
    return (depth + 1) * (n_parameters + 1) * math.log2(2 * base**2)


def ell_risk_bound(
    n_samples: int,
    *,
    vc_dimension: float,
    misspecification: float = 0.0,
    epsilon: float = 0.0,
    confidence_level: float = 0.95,
) -> float:
    """Bound the ℓ distance from an ℓ-type estimate to the data's law (Chen, Theorem 1).

    The distance never exceeds 1, and the bound is above 1 until `n_samples` is about 112,000
    times `vc_dimension`.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    vc_dimension : float
        The VC-subgraph dimension of the model, or a bound on it.
    misspecification : float, default=0.0
        The ℓ distance from the data's law to the model. If the model holds the true function,
        it is at most the share of contaminated rows.
    epsilon : float, default=0.0
        The tolerance of the estimator per row: the paper's ε divided by `n_samples`.
    confidence_level : float, default=0.95
        The probability that the bound holds.

    Returns
    -------
    float
        The right side of inequality (6).

    Examples
    --------
    >>> from skrobust.theory import ell_risk_bound
    >>> round(ell_risk_bound(10**8, vc_dimension=3, misspecification=0.1), 2)
    0.35
    """
    _check_positive(n_samples=n_samples, vc_dimension=vc_dimension)
    check_share(misspecification, "misspecification")
    check_share(epsilon, "epsilon")
    check_number(confidence_level, "confidence_level", Real, below=1)
    ratio = vc_dimension / n_samples
    deviation = math.sqrt(8 * math.log(2 / (1 - confidence_level)) / n_samples)
    return 3 * misspecification + 291.2 * math.sqrt(ratio) + 14573.4 * ratio + deviation + epsilon


def holder_rate(n_samples: int, *, smoothness: float, n_features: int) -> float:
    """Return the minimax ℓ risk over a Hölder class, up to a constant (Chen, Remark 6).

    Parameters
    ----------
    n_samples : int
        The number of rows, n.
    smoothness : float
        The Hölder exponent, α.
    n_features : int
        The number of features, d.

    Returns
    -------
    float
        n^(−α / (2α + d)).

    Examples
    --------
    >>> from skrobust.theory import holder_rate
    >>> round(holder_rate(1000, smoothness=1, n_features=1), 6)
    0.1
    """
    _check_positive(n_samples=n_samples, smoothness=smoothness, n_features=n_features)
    return n_samples ** (-smoothness / (2 * smoothness + n_features))


def holder_network_size(n_samples: int, *, smoothness: float, n_features: int) -> NetworkSize:
    """Return the network that reaches :func:`holder_rate` up to logarithms (Chen, Corollary 1).

    Parameters
    ----------
    n_samples : int
        The number of rows.
    smoothness : float
        The Hölder exponent.
    n_features : int
        The number of features.

    Returns
    -------
    NetworkSize
        The depth and the width. Only the depth grows with `n_samples`.

    Examples
    --------
    >>> from skrobust.theory import holder_network_size
    >>> holder_network_size(1000, smoothness=1, n_features=1)
    NetworkSize(depth=422, width=342)
    """
    _check_positive(n_samples=n_samples, smoothness=smoothness, n_features=n_features)
    return _stage_size(n_samples, smoothness, smoothness, n_features)


def effective_smoothness(smoothness: Sequence[float]) -> list[float]:
    """Return the smoothness that each stage of a composition keeps through the later stages.

    Parameters
    ----------
    smoothness : sequence of float
        The Hölder exponent of each stage, starting with the one that is applied first.

    Returns
    -------
    list of float
        Each exponent, multiplied by all later exponents that are below 1.

    Examples
    --------
    >>> from skrobust.theory import effective_smoothness
    >>> effective_smoothness([4, 0.5, 2])
    [2.0, 0.5, 2.0]
    """
    _check_stages(smoothness=smoothness)
    return [
        float(exponent * math.prod(min(later, 1) for later in smoothness[stage + 1 :]))
        for stage, exponent in enumerate(smoothness)
    ]


def composed_rate(n_samples: int, *, smoothness: Sequence[float], n_inputs: Sequence[int]) -> float:
    """Return the minimax ℓ risk over a class of compositions, up to a constant (Chen, Theorem 2).

    Parameters
    ----------
    n_samples : int
        The number of rows.
    smoothness : sequence of float
        The Hölder exponent of each stage, starting with the one that is applied first.
    n_inputs : sequence of int
        For each stage, the most inputs that any one of its outputs depends on.

    Returns
    -------
    float
        The slowest :func:`holder_rate` of any stage, at its :func:`effective_smoothness`. The
        number of features does not enter.

    Examples
    --------
    >>> from skrobust.theory import composed_rate
    >>> round(composed_rate(10_000, smoothness=[2, 0.5], n_inputs=[2, 1]), 6)
    0.1
    """
    _check_stages(smoothness=smoothness, n_inputs=n_inputs)
    return max(
        holder_rate(n_samples, smoothness=exponent, n_features=count)
        for exponent, count in zip(effective_smoothness(smoothness), n_inputs, strict=True)
    )


def composed_network_size(
    n_samples: int,
    *,
    smoothness: Sequence[float],
    n_inputs: Sequence[int],
    n_outputs: Sequence[int],
) -> NetworkSize:
    """Return the network that reaches :func:`composed_rate` up to logarithms (Chen, Corollary 2).

    Parameters
    ----------
    n_samples : int
        The number of rows.
    smoothness, n_inputs : sequence
        As in :func:`composed_rate`.
    n_outputs : sequence of int
        The number of outputs of each stage. The last is 1 for a regression function.

    Returns
    -------
    NetworkSize
        The depth and the width.

    Examples
    --------
    >>> from skrobust.theory import composed_network_size
    >>> composed_network_size(1000, smoothness=[1, 1], n_inputs=[1, 2], n_outputs=[2, 1])
    NetworkSize(depth=1183, width=2052)
    """
    _check_positive(n_samples=n_samples)
    _check_stages(smoothness=smoothness, n_inputs=n_inputs, n_outputs=n_outputs)
    stages = zip(smoothness, effective_smoothness(smoothness), n_inputs, strict=True)
    sizes = [_stage_size(n_samples, *stage) for stage in stages]
    return NetworkSize(
        depth=sum(size.depth for size in sizes) + len(sizes) - 1,
        width=max(size.width * count for size, count in zip(sizes, n_outputs, strict=True)),
    )


def sup_norm_rate(
    n_samples: int, *, smoothness: float, n_features: int, besov_index: float = math.inf
) -> float:
    """Return the minimax largest error, up to a constant (Imaizumi, sections 4.2 and 5.2).

    Parameters
    ----------
    n_samples : int
        The number of rows, n, at least 2.
    smoothness : float
        The smoothness, β.
    n_features : int
        The number of features, d.
    besov_index : float, default=inf
        The index p of a Besov class, which is lower the more uneven the smoothness is. Infinity
        gives the Hölder class.

    Returns
    -------
    float
        (log n / n)^(s / (2s + d)), where s = β − d / p.

    Examples
    --------
    >>> from skrobust.theory import sup_norm_rate
    >>> round(sup_norm_rate(1000, smoothness=1, n_features=1), 3)
    0.19
    """
    _check_positive(n_samples=n_samples, smoothness=smoothness, n_features=n_features)
    if n_samples < 2:
        raise ValueError(f"n_samples must be at least 2, got {n_samples!r}.")
    if not besov_index > n_features / smoothness:
        raise ValueError(
            f"besov_index must exceed n_features / smoothness, got {besov_index!r}: "
            "otherwise the class holds functions that are not continuous."
        )
    usable = smoothness - n_features / besov_index
    return (math.log(n_samples) / n_samples) ** (usable / (2 * usable + n_features))


def sup_norm_network_size(n_samples: int, *, smoothness: float, n_features: int) -> float:
    """Return the order of depth times width that reaches :func:`sup_norm_rate` (Imaizumi).

    Parameters
    ----------
    n_samples : int
        The number of rows, n.
    smoothness : float
        The Hölder exponent, β.
    n_features : int
        The number of features, d.

    Returns
    -------
    float
        n^(d / (4β + 2d)), which leaves out constants and logarithms.

    Examples
    --------
    >>> from skrobust.theory import sup_norm_network_size
    >>> round(sup_norm_network_size(10**6, smoothness=1, n_features=1), 6)
    10.0
    """
    _check_positive(n_samples=n_samples, smoothness=smoothness, n_features=n_features)
    return n_samples ** (n_features / (4 * smoothness + 2 * n_features))


def _stage_size(n_samples: int, smoothness: float, effective: float, n_inputs: int) -> NetworkSize:
    # Chen's floor is strict, so his ⌊α⌋ + 1 is the ceiling of α.
    order, n_inputs = math.ceil(smoothness), int(n_inputs)
    growth = sup_norm_network_size(n_samples, smoothness=effective, n_features=n_inputs)
    blocks = math.ceil(round(growth, 9))  # An exact power must not round up.
    return NetworkSize(
        depth=21 * order**2 * blocks * math.ceil(math.log2(8 * blocks)) + 2 * n_inputs,
        width=114 * order**2 * 3**n_inputs * n_inputs**order,
    )


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        check_number(value, name, Real)


def _check_stages(**sequences: Sequence[float]) -> None:
    lengths = {name: len(sequence) for name, sequence in sequences.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise ValueError(f"Each stage needs one entry in every argument, got lengths {lengths}.")
    for name, sequence in sequences.items():
        for value in sequence:
            check_number(value, name, Real)
