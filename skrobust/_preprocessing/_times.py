"""Dates and durations, as seconds, and the cycles of the calendar."""

import datetime
import re
import warnings
import zoneinfo
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from skrobust._preprocessing._columns import Column, kind_of, unreadable
from skrobust._preprocessing._text import MAX_STRAY_FRACTION, TextParser
from skrobust._utils._typing import Array

_DAY = 86_400.0
_PERIODS = (365.2425 * _DAY, 7 * _DAY, _DAY)
_SAMPLE_SIZE = 200  # Distinct strings that decide whether a column holds dates
_YEARS = (1700, 2200)  # A parsed date outside these, such as 9999-12-31, is a sentinel.
_ISO = "ISO8601"
_MONTH_PATTERNS = {"%b %Y", "%B %Y", "%b-%Y", "%m/%Y"}  # pandas does not guess these.
_DIGIT = re.compile(r"\d")
_OFFSET = re.compile(r":\d\d(\.\d+)?\s?(Z|UTC|[-+]\d\d(:?\d\d)?)\s*$")
# Text that is a date or a period, whether or not pandas can parse it
_DATE_OR_PERIOD = re.compile(
    r"""
    ((mon|tue|wed|thu|fri|sat|sun)[a-z]*{gap})? (\d\d?:\d\d\S*\ )?
    ( {day}[-/.\ ]{day}[-/.\ ]({year}|\d\d) | ({year}|\d\d)[-/.\ ]{day}[-/.\ ]{day}
    | {year}(0[1-9]|1[0-2])[0-3]\d
    | {day}[-.\ ]+[^\W\d]{{3,}}{gap}{year}                             # 31. Januar 2022
    | ({number}{gap})?{month}{gap}{number}({gap}{number})? | {number}{gap}{month}
    ) ([T\ /,:-]+\d.*)?                                                 # A time, or an end date
    | {day}[-/]{year} | {year}[-/]\d\d? | {year}/{year} | (0[1-9]|1[0-2])/\d\d
    | {period}{gap}{year} | {year}{gap}{period}                         # Q1 2022, 2022-W05
    | {quarter}{gap}(fy)?\d\d | (fy)?\d\d{gap}{quarter} | fy{gap}{number}
    """.format(
        gap=r"[-/.,'_\ ]*",
        day=r"([0-2]?[1-9]|[123]0|31)",
        year=r"((fy\ ?)?(1[7-9]|2[01])\d\d)",
        number=r"((1[7-9]|2[01])\d\d|\d\d?(st|nd|rd|th)?)(?!\d)",
        month=r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
        r"|oct(ober)?|nov(ember)?|dec(ember)?)",
        quarter=r"(q[1-4]|[1-4]q)",
        period=r"([1-4][qh]|(q|qtr|quarter|[hst])\ ?[1-4]|([wmp]|wk|week|[ck]w)\ ?\d\d?(-\d)?"
        r"|spring|summer|autumn|fall|winter)",
    ),
    re.IGNORECASE | re.VERBOSE,
)


class Durations:
    """Reads lengths of time."""

    def read(self, name: Any, column: Column, validate: bool = True) -> Array:
        """Return seconds, with NaN where one is missing."""
        if (kind := kind_of(column)) == "empty":
            return np.full(len(column), np.nan)
        if kind != "durations":
            raise unreadable(name, column, "convert it to durations, with pandas.to_timedelta")
        return pd.to_timedelta(np.asarray(column)).to_numpy() / np.timedelta64(1, "s")


@dataclass(frozen=True)
class Dates(TextParser):
    """Reads dates as local time in one time zone, since daily cycles follow the local time."""

    pattern: str = _ISO  # For `pandas.to_datetime`
    zone: str | None = None  # For `tz_convert`, or None if the training dates had no time zone

    @classmethod
    def learn(cls, column: Column) -> "Dates":
        """Return the parser for a column of datetime values."""
        zone = _convert_to_index(column).tz
        return cls(zone=None if zone is None else _get_zone_key(zone))

    def read(self, name: Any, column: Column, validate: bool = True) -> Array:
        """Return seconds since 1970, with NaN where a date is missing."""
        if kind_of(column) != "dates":
            return self.read_text(name, column, validate)
        dates = _convert_to_index(column)
        if validate and not self._accepts_zone(dates.tz is not None) and dates.notna().any():
            advice = f"the time zone in fit was {self.zone}, so convert it with tz_localize"
            raise unreadable(name, column, advice)
        return self._compute_local_seconds(dates)

    def parse(self, words: list[str]) -> Array:
        """Return the seconds of each string, in `pattern` or else in ISO 8601, or NaN."""
        text = np.array([word.strip() for word in words], dtype=object)
        has_offset = np.array([bool(_OFFSET.search(word)) for word in text], dtype=bool)
        # pandas would read "now" and "today", which have no digit.
        is_pending = np.array([bool(_DIGIT.search(word)) for word in text], dtype=bool)
        is_pending &= self._accepts_zone(has_offset)
        seconds = np.full(len(words), np.nan)
        for pattern in dict.fromkeys([self.pattern, _ISO]):
            if is_pending.any():
                dates = pd.to_datetime(
                    text[is_pending], format=pattern, errors="coerce", utc=True, cache=False
                )
                values = (
                    self._compute_local_seconds(dates) if has_offset.any() else _since_1970(dates)
                )
                years = 1970 + values / _PERIODS[0]
                seconds[is_pending] = np.where(
                    (_YEARS[0] <= years) & (years <= _YEARS[1]), values, np.nan
                )
                is_pending &= np.isnan(seconds)
        return seconds

    def is_stray(self, word: str) -> bool:
        return bool(_DIGIT.search(word))

    def _accepts_zone(self, has_zone: Any) -> Any:
        """Return whether dates have a time zone just if those in fit had, or else may differ."""
        return (has_zone == (self.zone is not None)) | bool(self.stray_fraction)

    def _compute_local_seconds(self, dates: pd.DatetimeIndex) -> Array:
        is_foreign = dates.tz is not None and self.zone not in (None, str(dates.tz))
        return _since_1970(dates.tz_convert(self.zone) if is_foreign else dates)


def infer_date_format(name: Any, words: list[str], refuse: bool) -> Dates | None:
    """Return the parser of the distinct `words`, if they are dates with one interpretation.

    Other dates and periods raise an error if `refuse`, since levels would lose their order.
    """
    dated = sorted(filter(_DIGIT.search, words))
    if len(dated) <= len(words) / 2:
        return None
    sample = [word.strip() for word in dated[:: -(-len(dated) // _SAMPLE_SIZE)]]
    examples = [word for word in sample if _DATE_OR_PERIOD.fullmatch(word)]
    if len(examples) < (1 - MAX_STRAY_FRACTION) * len(sample):
        return None
    has_zone = sum(bool(_OFFSET.search(word)) for word in examples) > len(examples) / 2
    parser = Dates(zone="UTC" if has_zone else None)
    for patterns in [_ISO], _guess_patterns(examples):
        values = np.array([replace(parser, pattern=pattern).parse(dated) for pattern in patterns])
        stray_fractions = np.isnan(values).mean(axis=1)
        best = np.flatnonzero(stray_fractions <= min(MAX_STRAY_FRACTION, *stray_fractions))
        if len({values[index].tobytes() for index in best}) == 1:
            return replace(parser, pattern=patterns[best[0]]).fit_stray_fraction(words)
    if refuse:
        raise unreadable(
            name,
            np.array(examples, dtype=object),
            "these are dates or periods whose format is ambiguous or not supported. Convert them "
            "with pandas.to_datetime(column, format=...) or pandas.PeriodIndex. If they are "
            "labels, give the column the type category",
        )
    return None


def find_periods(seconds: Array) -> list[float]:
    """Return the cycles that the dates span in full, and in which they fall at several phases."""
    seconds = np.unique(seconds[~np.isnan(seconds)])
    span = np.ptp(seconds) if seconds.size else 0
    step = np.median(np.diff(seconds)) if span else np.inf
    # Monthly dates wander through the week, but say nothing about it.
    return [period for period in _PERIODS if span >= period and _resolves(seconds, step, period)]


def _resolves(seconds: Array, step: float, period: float) -> bool:
    is_regular = np.isclose(np.diff(seconds), step, rtol=0.11).mean() > 0.9
    has_phases = np.ptp(seconds % period) > period / 20
    return bool(has_phases and not (is_regular and step > 0.9 * period))


def cycle_features(seconds: Array, period: float) -> Array:
    """Return each date's place on the circle of one cycle."""
    angles = seconds % period * (2 * np.pi / period)
    return np.column_stack([np.sin(angles), np.cos(angles)]).round(9)


def _since_1970(dates: pd.DatetimeIndex) -> Array:
    return (dates.tz_localize(None).array.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(
        1, "s"
    )


def _convert_to_index(column: Column) -> pd.DatetimeIndex:
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    values = np.asarray(column, dtype=object)
    if pd.api.types.infer_dtype(values[~pd.isna(values)]) == "period":
        return pd.PeriodIndex(values).to_timestamp()
    # The time zones of dateutil are not hashable.
    zones = {repr(value.tzinfo) for value in values if getattr(value, "tzinfo", None)}
    return pd.to_datetime(values, utc=len(zones) > 1)


def _get_zone_key(zone: datetime.tzinfo) -> str:
    """Return the IANA key of `zone`, or else its fixed offset, or else "UTC"."""
    key = getattr(zone, "key", str(zone))
    offset = zone.utcoffset(None)
    if offset is None and key in zoneinfo.available_timezones():
        return key
    return str(datetime.timezone(offset or datetime.timedelta(0)))


def _guess_patterns(words: list[str]) -> list[str]:
    """Return candidate patterns for `words`, each in both orders of the day and the month."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns if the day comes first.
        guesses = {guess_datetime_format(word) for word in words} - {None}
    swapped = {re.sub(r"(%[dm])(.*)(%[dm])", r"\3\2\1", pattern) for pattern in guesses}
    return sorted(guesses | swapped | _MONTH_PATTERNS)
