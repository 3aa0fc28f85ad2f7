"""Summaries of our lead: a rival's error over ours on the same rows. Above 1, ours is lower."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks._tables import grid, summary

TIE = 1.02
_BEST = "**the best on each**"


class Leads(NamedTuple):
    """For each rival: the lead over all data sets, its wins and losses, and the worst case."""

    caption: str
    value: str
    ours: str

    def markdown(self, records: pd.DataFrame) -> str:
        lines = []
        for corruption, leads in _leads(records, self.value, self.ours).items():
            for rival, by_seed in [(_BEST, _over_best(leads)[0]), *leads.items()]:
                means = by_seed.groupby("data").agg(gmean)
                wins, losses = (means > TIE).sum(), (means < 1 / TIE).sum()
                lead = _geometric(by_seed.groupby("seed").agg(gmean))
                counts = [wins, len(means) - wins - losses, losses]
                worst = f"{means.min():.2f} ({means.idxmin()})"
                lines.append([corruption, rival, lead, *map(int, counts), worst])
        numbers = ["lead", "wins", "ties", "losses", "worst case"]
        return _captioned(self.caption, ["targets", "rival"], numbers, lines)


class LeadsByData(NamedTuple):
    """For each data set: our error, the best rival, and the lead over it."""

    caption: str
    value: str
    ours: str

    def markdown(self, records: pd.DataFrame) -> str:
        lines = []
        for corruption, leads in _leads(records, self.value, self.ours).items():
            by_seed, best = _over_best(leads)
            ours = records[(records["model"] == self.ours) & (records["corruption"] == corruption)]
            for data, errors in ours.groupby("data", sort=False)[self.value]:
                if data in best:
                    lead = _geometric(by_seed[data])
                    lines.append([corruption, data, best[data], summary(errors), lead])
        labels = ["targets", "data", "best rival"]
        return _captioned(self.caption, labels, ["our error", "lead"], lines)


def _leads(records: pd.DataFrame, value: str, ours: str) -> dict[str, pd.DataFrame]:
    """Return for each corruption a column of leads for each rival, by data set and seed."""
    found = {}
    for corruption, group in records.groupby("corruption", sort=False):
        errors = group.pivot_table(value, ["data", "seed"], "model", sort=False).dropna()
        if ours in errors and errors.shape[1] > 1 and len(errors):
            found[corruption] = errors.div(errors.pop(ours), axis=0)
    return found


def _over_best(leads: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return the leads over each data set's best rival, and its name.

    One rival stands for all seeds of a data set, because the best of each seed is mostly luck.
    """
    best = np.log(leads).groupby("data").mean().idxmin(axis=1)
    return leads.apply(lambda row: row[best[row.name[0]]], axis=1), best


def _geometric(leads: pd.Series) -> str:
    return f"{gmean(leads):.2f}" + (f" ± {leads.std():.2f}" if len(leads) > 1 else "")


def _captioned(caption: str, labels: list[str], numbers: list[str], lines: list[list]) -> str:
    if len({line[0] for line in lines}) == 1:  # One kind of targets needs no column.
        labels, lines = labels[1:], [line[1:] for line in lines]
    return f"{caption}\n\n{grid(labels, numbers, lines)}" if lines else ""
