"""Numbers that are written as text, with a currency, a unit, or grouping and decimal marks."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from babel.numbers import is_currency

from skrobust._preprocessing._columns import Column, as_floats, kind_of, unreadable
from skrobust._preprocessing._text import MAX_STRAY_FRACTION, TextParser
from skrobust._utils._typing import Array

# The grouping mark and the valid digits of 1,234,567.8 and 1.234.567,8 and 12,34,567.8
_LOCALES = {
    "en": (",", re.compile(r"-?([1-9]\d{0,2}(,\d{3})+(\.\d+)?|\d+(\.\d*)?|\.\d+)")),
    "de": (".", re.compile(r"-?([1-9]\d{0,2}(\.\d{3})+(,\d+)?|\d+(,\d*)?|,\d+)")),
    "en_IN": (",", re.compile(r"-?([1-9]\d?(,\d\d)*,\d{3}(\.\d+)?|\d+(\.\d*)?|\.\d+)")),
}
_STRAY_FRACTION = 0.03  # Of the distinct numbers in fit, or one if that is more
_MAX_UNIT_COUNT = 6  # With more suffixes than this, as in street addresses, a column holds codes.
_CURRENCY = r"[$¢-¥\u20a0-\u20cf฿]"
# Separates the digits from the unit. A letter that touches them from the left makes a code.
_QUANTITY = re.compile(
    rf"""(?P<open>[-+−(]?)
    (?P<before>[A-Z]{{0,3}}{_CURRENCY}\s?|[^\W\d]{{1,4}}\.?\s|(?P<code>[A-Z]{{3}})|[~≈]|)
    (?P<sign>[-+−(]?)
    (?P<digits>[.,]?\d(?:[\d.,]|[\s'\u2019](?=\d{{3}}\b))*)
    (?P<after>[^\d@()]{{0,15}}?(?:(?<=m)[23])?)\)?""",
    re.VERBOSE,
)
# Quantities of several parts, which are never parsed: 5'11", 1h 30m, 12:30, 2 days 04:00:00
_COMPOUND = re.compile(
    r"""\d+\s?(h|hrs?|hours?|min|m|ft|lbs?|st|')\s?\d+\s?[a-z"']*"""
    r"|(-?\d+ days?,? \+?)?\d+(:\d\d){1,2}(\.\d+)?\s?([AaPp][Mm])?"
)
# With integers, these "units" make labels: nothing, a letter, a street, or a leading word.
_LABEL_UNIT = re.compile(r"(#[A-Za-z]|#[A-Z][a-z]{2}.*|[^\W\d]+#)?")
_SCIENTIFIC = re.compile(r"\s*[-+]?[\d.,]+[eE][-+]?\d+\s*")
_AMBIGUOUS_NUMBER = re.compile(r"\D*[1-9]\d{0,2}(?P<mark>[.,])\d{3}([^\d.,eE]\D*[23]?|[eE]\D+)?")
_ADVICE = (
    "these are times of day, or numbers in more than one unit or format. Convert them to one unit, "
    "with pandas.to_numeric or pandas.to_timedelta. If they are labels, give the column the type "
    "category"
)


@dataclass(frozen=True)
class NumberFormat(TextParser):
    """How a text column writes its numbers. The default reads plain numbers."""

    unit: str = ""  # "#" stands for the number, as in "$#" and "#kg".
    locale: str | None = None
    ambiguous_marks: str = ""  # With ".", "1.234" does not parse: it may stand for 1234.

    @property
    def may_be_codes(self) -> bool:
        """Whether the numbers may only be labels, as postcodes and "Ward 12" are."""
        return self.locale is None or bool(re.fullmatch(r"[^\W\d]+\.?#", self.unit))

    def read(self, name: Any, column: Column, validate: bool = True) -> Array:
        """Return the numbers, with NaN where one is missing."""
        kind = kind_of(column)
        if kind in ("numbers", "empty"):
            return as_floats(column)
        if kind != "text":
            raise unreadable(name, column, "convert it to numbers")
        return self.read_text(name, column, validate)

    def parse(self, words: list[str]) -> Array:
        if self.locale is None:
            values = pd.to_numeric(np.array(words, dtype=object), errors="coerce").astype(float)
        else:
            values = np.array([self._parse_quantity(word, self.locale) for word in words])
        for index, match in enumerate(map(_AMBIGUOUS_NUMBER.fullmatch, words)):
            if match and match["mark"] in self.ambiguous_marks:
                values[index] = np.nan
        return np.where(np.isfinite(values), values, np.nan)

    def is_stray(self, word: str) -> bool:
        return is_quantity(word)

    def _parse_quantity(self, word: str, locale: str) -> float:
        unit, digits = _split_quantity(word)
        # A currency sign or the unit of a zero may be omitted, but not the "K" of "1.2K".
        has_unit = unit == self.unit or (
            not unit and (not digits.strip("-0.,") or re.fullmatch(f"#?{_CURRENCY}#?", self.unit))
        )
        return _parse_digits(digits, locale) if has_unit else np.nan


def infer_number_format(name: Any, words: list[str], refuse: bool) -> NumberFormat | None:
    """Return the format in which most of the distinct `words` are numbers, if there is one.

    Quantities that share no format raise an error if `refuse`, since levels would lose their size.
    """
    examples, counts = _group_by_shape(words)
    quantity_count = counts @ [is_quantity(word) for word in examples]
    if quantity_count <= len(words) / 2:
        return None
    quantities = [_split_quantity(word) for word in examples]
    units = Counter(
        unit for unit, digits in np.array(quantities, dtype=object).repeat(counts, axis=0) if digits
    )
    is_integer = [digits.lstrip("-").isdigit() for _, digits in quantities if digits]
    formats = [NumberFormat()]
    formats += [NumberFormat(unit, key) for unit, _ in units.most_common(2) for key in _LOCALES]
    values = np.array([number_format.parse(examples) for number_format in formats])
    stray_counts = quantity_count - np.isfinite(values) @ counts
    # "1.200" beside "950" is not 1.2, so beside an integer the larger values break a tie.
    sizes = np.nansum(np.abs(values), axis=1) * any(is_integer)
    best = np.lexsort((-sizes, stray_counts))[0]
    stray_limit = np.clip(1, _STRAY_FRACTION * quantity_count, MAX_STRAY_FRACTION * quantity_count)
    if stray_counts[best] <= stray_limit:
        parsed = " ".join(compress(examples, np.isfinite(values[best])))
        # A mark is known if it came before three digits. If none did, the grouping mark is.
        grouping_mark, _ = _LOCALES[formats[best].locale or "en"]
        known_marks = re.findall(r"[.,](?=\d{3})", parsed) or grouping_mark
        marks = "".join(mark for mark in ",." if mark not in known_marks)
        return replace(formats[best], ambiguous_marks=marks).fit_stray_fraction(examples)
    are_labels = all(is_integer) and all(map(_LABEL_UNIT.fullmatch, units))
    are_compound = counts @ [bool(_COMPOUND.fullmatch(word)) for word in examples] > len(words) / 2
    if refuse and (are_compound or (len(units) <= _MAX_UNIT_COUNT and not are_labels)):
        raise unreadable(name, np.array(examples, dtype=object)[np.isnan(values[best])], _ADVICE)
    return None


def is_quantity(word: str) -> bool:
    """Return whether `word` is a number in any unit, locale or notation."""
    if digits := _split_quantity(word)[1]:
        return any(pattern.fullmatch(digits) for _, pattern in _LOCALES.values())
    return bool(_COMPOUND.fullmatch(word) or _SCIENTIFIC.fullmatch(word))


def _group_by_shape(words: list[str]) -> tuple[list[str], Array]:
    """Return one example and the size of each group of `words` that differ only in digits.

    A leading zero is part of the shape, as it rules out a grouping mark.
    """
    words = sorted(words)
    shapes = [re.sub(r"(?<=\d)0|[2-9]", "1", word) for word in words]
    examples = dict(zip(shapes, words, strict=True))
    return list(examples.values()), np.array(list(Counter(shapes).values()))


def _parse_digits(digits: str, locale: str) -> float:
    grouping_mark, pattern = _LOCALES[locale]
    plain_digits = digits.replace(grouping_mark, "").replace(",", ".")
    return float(plain_digits) if pattern.fullmatch(digits) else np.nan


def _split_quantity(word: str) -> tuple[str, str]:
    """Return the unit of a quantity and its signed digits. Both are empty for other text."""
    match = _QUANTITY.fullmatch(word.strip())
    if not match or (match["code"] and not is_currency(match["code"])):
        return "", ""
    before, after = match["before"].strip(), match["after"].strip()
    sign = "-" if (match["open"] + match["sign"]).strip("+") or after == "-" else ""
    after = after.strip("-")
    unit = f"{before}#{after}" if before or after else ""
    return unit, sign + re.sub(r"[^\d.,]", "", match["digits"])
