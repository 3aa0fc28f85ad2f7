"""Summaries of records, as Markdown."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Table(NamedTuple):
    """The mean and standard deviation over seeds, for each combination of the fields `rows`."""

    caption: str
    rows: list[str]
    values: list[str]  # Each is a column, unless `across` is given
    across: str | None = None  # The field whose levels are the columns, for a single value
    over: object = None  # The level of `across` that the others are divided by, seed by seed
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy

    def markdown(self, records: pd.DataFrame) -> str:
        """Return the caption and the table, or nothing if a stopped run left it no records."""
        wide = self._by_seed(records)
        if wide.empty:
            return ""
        lines = [
            [*labels, *(summary(values) for _, values in group.items())]
            for labels, group in wide.groupby(self.rows, sort=False)
        ]
        if self.over is not None and len(lines) > 1:
            means = np.exp(np.log(wide).groupby("seed").mean())
            labels = ["geometric mean", *[""] * (len(self.rows) - 1)]
            lines.append([*labels, *(summary(values) for _, values in means.items())])
        return f"{self.caption}\n\n{grid(self.rows, list(wide.columns), lines)}"

    def _by_seed(self, records: pd.DataFrame) -> pd.DataFrame:
        keys = [*self.rows, "seed"]
        try:
            records = self.prepare(records)[[*keys, *filter(None, [self.across]), *self.values]]
        except KeyError:
            return pd.DataFrame()
        if self.across is None:
            return records.groupby(keys, sort=False).mean().dropna(how="all")
        wide = records.pivot_table(self.values[0], keys, self.across, sort=False)
        if self.over is None:
            return wide
        return wide.div(wide.pop(self.over), axis=0) if self.over in wide else pd.DataFrame()


def grid(labels: list[str], numbers: list[str], lines: list[list]) -> str:
    """Return a Markdown table whose columns of `labels` come before those of `numbers`."""
    header = [_cell(name).replace("_", " ") for name in [*labels, *numbers]]
    rule = ["---"] * len(labels) + ["---:"] * len(numbers)
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in [header, rule, *lines])


def summary(values: pd.Series) -> str:
    if not values.count():
        return ""
    varies = values.std() > 1e-9 * abs(values.mean())
    spread = f" ± {_digits(values.std(), 2)}" if varies else ""
    return _digits(values.mean(), 3) + spread


def _digits(value: float, count: int) -> str:
    return np.format_float_positional(value, count, fractional=False, trim="-")


def _cell(value: object) -> str:
    return f"{value:,.10g}" if isinstance(value, int | float) else str(value).replace("|", r"\|")
