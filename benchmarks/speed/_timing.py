"""The time and the peak memory of a call."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

import psutil
from sklearn.metrics import root_mean_squared_error

from benchmarks._data import Task
from benchmarks._measure import Factory, Record
from skrobust.datasets import make_smooth


def seconds(function: Callable[..., object], *args: Any) -> float:
    """Time one call."""
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def repeated(function: Callable[..., object], *args: Any, fill: float = 0.1) -> list[float]:
    """Time as many calls as fill `fill` seconds."""
    times = [seconds(function, *args)]
    while sum(times) < fill:
        times.append(seconds(function, *args))
    return times


def warm_up(*factories: Factory) -> None:
    """Get the imports that a first fit triggers out of the way."""
    for factory in factories:
        factory(0).fit(*make_smooth(60, random_state=0))


def cost(function: Callable[..., object], *args: Any) -> Record:
    """Time one call, and sample how far it raises the process's resident memory."""
    process, done = psutil.Process(), Event()
    before = process.memory_info().rss

    def watch() -> int:
        peak = before
        while not done.wait(0.02):
            peak = max(peak, process.memory_info().rss)
        return peak

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            elapsed = seconds(function, *args)
        finally:
            done.set()
    return {"seconds": elapsed, "megabytes": (watcher.result() - before) / 1e6}


def timed_fit(model: Any, task: Task) -> Record:
    """Return the cost of a fit, and the test error that it reached."""
    spent = cost(model.fit, task.X, task.y)
    return spent | {"rmse": root_mean_squared_error(task.y_test, model.predict(task.X_test))}
