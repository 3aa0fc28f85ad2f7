"""The record of a fitted network, whose weights are arrays and no torch objects."""

from collections.abc import Callable
from typing import Any

import torch

from skrobust._neural_network._network import Branch, Network
from skrobust._neural_network._stack import BatchedEnsemble, BatchedMLP, ModuleEnsemble
from skrobust._serialization._codec import Codec
from skrobust._utils._persistence import State
from skrobust._utils._threads import own_generators

# The arguments of `BatchedMLP`, in the order of the record's "layout"
_LAYOUT = ("n_members", "n_inputs", "depth", "width", "activation", "wavy", "n_waves", "gated")
# The first part of each key of the record's "arrays", and the attribute that it is loaded into
_ATTRIBUTES_BY_KEY = {
    "weights": "weights",
    "biases": "biases",
    "gates": "gates",
    "frequencies": "frequencies",
    "phases": "phases",
    "amplitudes": "amplitudes",
    "members": "members",
}
_KEYS_BY_ATTRIBUTE = {attribute: key for key, attribute in _ATTRIBUTES_BY_KEY.items()}


def dump_network(network: Network, codec: Codec) -> State:
    """Return the record of `network`."""
    return {
        "branches": [_dump_branch(branch, codec) for branch in network.branches],
        "weights": network.weights.tolist(),
        "limits": tuple(network.limits.tolist()),
    }


def load_network(record: State, codec: Codec, module: Callable | None) -> Network:
    """Undo `dump_network`. `module` is the user's, if the ensembles are copies of it."""
    branches = [_load_branch(codec.load(branch), module) for branch in record["branches"]]
    return Network(branches, weights=record["weights"], limits=record["limits"])


def _dump_branch(branch: Branch, codec: Codec) -> State:
    return {
        "standardize": codec.dump(branch.standardize),
        "stacks": [_dump_ensemble(ensemble) for ensemble in branch.stacks],
        "shares": branch.shares.numpy(),
        "offset": branch.offset.item(),
        "smooth": branch.smooth,
        "slopes": None if branch.slopes is None else branch.slopes.detach().numpy(),
        "link": codec.dump(branch.link),
        "line_limit": branch.line_limit,
        "ceiling": branch.ceiling,
    }


def _load_branch(record: State, module: Callable | None) -> Branch:
    """Return the branch of a `record` whose nested records have been loaded."""
    input_count = record["standardize"].n_outputs
    return Branch(
        standardize=record["standardize"],
        stacks=[_load_ensemble(ensemble, module, input_count) for ensemble in record["stacks"]],
        shares=record["shares"],
        offset=record["offset"],
        smooth=record["smooth"],
        slopes=record["slopes"],
        link=record["link"],
        line_limit=record["line_limit"],
        ceiling=record["ceiling"],
    )


def _dump_ensemble(ensemble: Any) -> State:
    # The weights were trained in single precision, so storing them in it loses nothing.
    arrays = {
        name: (values.float() if values.float().double().equal(values) else values).numpy()
        for name, values in ensemble.state_dict().items()
    }
    return {
        "layout": ensemble.layout if isinstance(ensemble, BatchedMLP) else None,
        "n_members": ensemble.n_members,
        "arrays": _rename_prefixes(arrays, _KEYS_BY_ATTRIBUTE),
    }


def _load_ensemble(record: State, module: Callable | None, input_count: int) -> BatchedEnsemble:
    ensemble: BatchedEnsemble
    if record["layout"]:
        ensemble = BatchedMLP(**dict(zip(_LAYOUT, record["layout"], strict=True)))
    else:
        assert module is not None
        with own_generators(seed=0):
            ensemble = ModuleEnsemble(module, record["n_members"], input_count)
    tensors = {key: torch.tensor(values) for key, values in record["arrays"].items()}
    ensemble.for_prediction().load_state_dict(_rename_prefixes(tensors, _ATTRIBUTES_BY_KEY))
    return ensemble


def _rename_prefixes(values: State, prefixes: dict[str, str]) -> State:
    """Replace the part of each key before its first dot."""
    parts = [key.partition(".") for key in values]
    keys = [prefixes[prefix] + dot + suffix for prefix, dot, suffix in parts]
    return dict(zip(keys, values.values(), strict=True))
