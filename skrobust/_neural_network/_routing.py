"""skorch's nested parameters: `module__<argument>` and `callbacks__<name>__<parameter>`.

Each is folded into the parameter that it refines, so `clone` and a saved model need no more state.
"""

import copy
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from skrobust._utils._validation import get_parameters


def bind_module_argument(module: Callable | None, name: str, value: Any) -> Callable:
    """Return a builder like `module` that gets the keyword argument `name`."""
    if module is None:
        raise ValueError(
            f"module__{name} needs a module. Set depth and width to shape the built-in networks."
        )
    builder = type(module) if isinstance(module, nn.Module) else module  # As in skorch
    bound = partial(builder, **{name: value})
    try:
        get_parameters(bound)
    except ValueError as error:
        raise ValueError(f"module__{name} is no argument of module={builder!r}.") from error
    return bound


def update_callback(callbacks: list | None, key: str, value: Any) -> list:
    """Return a copy of `callbacks` in which `key` is set to `value`.

    `key` is "<name>__<parameter>", or "<name>" to replace a callback, which None removes.
    """
    name, _, parameter = key.partition("__")
    by_name = _name_callbacks(callbacks or [])
    if name not in by_name:
        raise ValueError(f"callbacks__{key} names none of the callbacks {list(by_name)}.")
    if parameter:
        callback = by_name[name]
        callback = callback() if isinstance(callback, type) else copy.deepcopy(callback)
        if parameter not in vars(callback):
            raise ValueError(f"callbacks__{key} is no parameter of {type(callback).__name__}.")
        callback.set_params(**{parameter: value})
        value = callback
    return [pair for pair in (by_name | {name: value}).items() if pair[1] is not None]


def _name_callbacks(callbacks: list) -> dict[str, Any]:
    """Name each unnamed callback after its class, with skorch's suffixes _1, _2 for repeats."""
    pairs = [
        item
        if isinstance(item, tuple | list)
        else (getattr(item, "__name__", type(item).__name__), item)
        for item in callbacks
    ]
    totals, seen, by_name = Counter(name for name, _ in pairs), Counter[str](), {}
    for name, callback in pairs:
        seen[name] += 1
        by_name[f"{name}_{seen[name]}" if totals[name] > 1 else name] = callback
    return by_name
