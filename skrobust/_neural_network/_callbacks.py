"""Fits a user's skorch callbacks to a fit that is several training runs, of set lengths."""

import copy
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skorch.callbacks import (
    Callback,
    Checkpoint,
    InputShapeSetter,
    LoadInitState,
    ProgressBar,
    TrainEndCheckpoint,
)

_REFUSED = {
    LoadInitState: "a checkpoint lacks the folds and the scales that its weights were trained "
    "with. To start from known weights, pass a module that has them.",
    InputShapeSetter: "pass as module a class or function that takes the number of features.",
}


def check_callbacks(callbacks: list | None) -> None:
    """Raise a ValueError that names any callback that cannot do its job here."""
    if not (callbacks is None or isinstance(callbacks, list)):
        raise ValueError(f"callbacks must be a list or None, got {callbacks!r}.")
    for callback in _instances(callbacks or []):
        for kind, reason in _REFUSED.items():
            if isinstance(callback, kind):
                raise ValueError(f"callbacks cannot hold {kind.__name__}: {reason}")


def copy_for_run(callbacks: list, run: int, batches_per_epoch: int) -> list:
    """Return fresh copies. After the first `run`, checkpoints go to files of their own."""
    callbacks = tagged_copies(callbacks, f"run{run}" if run > 1 else None)
    for callback in _instances(callbacks):
        if isinstance(callback, ProgressBar) and callback.batches_per_epoch == "auto":
            callback.batches_per_epoch = batches_per_epoch
    return callbacks


def tagged_copies(callbacks: list, tag: str | None) -> list:
    """Return copies, whose checkpoints write params_<tag>.pt for params.pt, and so on."""
    callbacks = [
        (item[0], _fresh(item[1])) if isinstance(item, tuple | list) else _fresh(item)
        for item in callbacks
    ]
    for callback in _instances(callbacks) if tag else []:
        if not isinstance(callback, Checkpoint | TrainEndCheckpoint):
            continue
        for name, file in vars(callback).items():
            if not name.startswith("f_") or file is None:
                continue
            if not isinstance(file, str | os.PathLike):
                raise ValueError(
                    f"{type(callback).__name__} needs a file name as {name}, not an open file: "
                    "this fit trains several networks, and each gets a file of its own."
                )
            stem, extension = os.path.splitext(file)
            if "}" in extension:  # The dot belongs to a format field, such as {net.lr}.
                stem, extension = stem + extension, ""
            tagged = f"{stem}_{tag}{extension}"
            setattr(callback, name, tagged if isinstance(file, str) else Path(tagged))
    return callbacks


def _fresh(callback: Any) -> Callback:
    return callback() if isinstance(callback, type) else copy.deepcopy(callback)


def _instances(callbacks: list) -> list[Callback]:
    return [item[1] if isinstance(item, tuple | list) else item for item in callbacks]


@contextmanager
def watch_ctrl_c() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C sets: skorch's stoppers raise the same exception as it does."""
    pressed, handler = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield pressed  # No signal becomes an exception here.
        return

    def note_and_handle(*args: Any) -> None:
        pressed.set()
        handler(*args)

    signal.signal(signal.SIGINT, note_and_handle)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, handler)
