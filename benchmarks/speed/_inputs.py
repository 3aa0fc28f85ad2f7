"""What the timings run on: frames with strings, and arrays."""

from typing import Any

import pandas as pd

from benchmarks._data import COMPOSED, Task, draw
from benchmarks._real import load, split
from benchmarks.rivals.trees import stock_catboost


def diamonds(n_rows: int, seed: int) -> Task:
    return split("diamonds, a frame with strings", load("ggplot2/diamonds", "price"), n_rows, seed)


def flights(n_rows: int, seed: int) -> Task:
    columns = "air_time arr_time sched_arr_time arr_delay flight tailnum time_hour"
    table = load("nycflights13/flights", columns)
    return split("flights, a frame with strings", table, n_rows, seed)


def storms(n_rows: int, seed: int) -> Task:
    table = load("dplyr/storms", "wind")[
        ["year", "month", "day", "lat", "long", "pressure", "wind"]
    ]
    task = split("storms, an array", table, n_rows, seed)
    return task._replace(X=task.X.to_numpy(float), X_test=task.X_test.to_numpy(float))


def simulated(n_rows: int, seed: int) -> Task:
    return draw(COMPOSED._replace(name="simulated, an array"), n_rows, seed)


INPUTS = [diamonds, simulated, flights, storms]


def bare_catboost(task: Task) -> Any:
    """Return CatBoost without the adapter of the accuracy benchmarks, which would add its time."""
    strings = list(pd.DataFrame(task.X).select_dtypes(exclude="number"))
    return stock_catboost(task.seed, cat_features=strings)
