"""The networks of format 1, with the constants that it left in the code."""

import numpy as np

from skrobust._utils._persistence import State

_LIMITS = (4.0, 10.0, 1e6)
_LINE_LIMIT = 100.0


def convert_branch(old: State) -> State:
    """Return an old network as a branch, before the clip of its output."""
    return {
        **{name: old[name] for name in ("stacks", "shares", "offset", "smooth", "slopes")},
        "standardize": {"__kind__": "Standardize", **old["standardize"], "limits": _LIMITS},
        "link": {"__kind__": "Link", "knee": None},
        "line_limit": _LINE_LIMIT,
        "ceiling": np.inf,
    }


def convert_network(old: State) -> State:
    """Return an old network as a sum of one branch."""
    bound = old["bound"] or np.inf
    return {"branches": [convert_branch(old)], "weights": [1.0], "limits": (-bound, bound)}
