"""What the parsers of numbers and dates share: the check that text has the format seen in fit."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from skrobust._preprocessing._columns import Column, as_words, unreadable
from skrobust._utils._typing import Array

MAX_STRAY_FRACTION = 0.1
_PLACEHOLDER = re.compile(  # The last alternative is a spreadsheet error, such as "#DIV/0!".
    r"\W*((n[./]?a|na[nt]|null|none|missing|unknown)\W*)?|#[a-z/0]+[!?]", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class TextParser(ABC):
    """Converts text in one format to floats, and refuses text in another format.

    A placeholder such as "?" is missing. If the training column had no other string that failed to
    parse, `stray_fraction` is 0, and any such string is an error. Otherwise they are missing too,
    while at most that fraction of the distinct strings are strays: values in another format.
    """

    stray_fraction: float = 0.0

    @abstractmethod
    def parse(self, words: list[str]) -> Array:
        """Return the value of each string, or NaN."""

    @abstractmethod
    def is_stray(self, word: str) -> bool:
        """Return whether a string that failed to parse is a value in another format."""

    def read_text(self, name: Any, column: Column, validate: bool) -> Array:
        """Return the value of each row. If `validate`, another format raises a ValueError."""
        words, word_indices = as_words(column)
        values = self.parse(words)
        unparsed = _list_unparsed(words, values) if validate else []
        strays = [word for word in unparsed if not self.stray_fraction or self.is_stray(word)]
        if len(strays) > self.stray_fraction * len(words):
            advice = (
                f"they do not match the format seen in fit, {self}, or are ambiguous in it. Use "
                "that format, or convert it with pandas.to_numeric or pandas.to_datetime"
            )
            raise unreadable(name, np.array(strays, dtype=object), advice)
        return np.append(values, np.nan)[word_indices]

    def fit_stray_fraction(self, words: list[str]) -> Self:
        """Return a copy that tolerates strays if any of the training `words` fails to parse."""
        has_unparsed = bool(_list_unparsed(words, self.parse(words)))
        return replace(self, stray_fraction=MAX_STRAY_FRACTION * has_unparsed)


def _list_unparsed(words: list[str], values: Array) -> list[str]:
    return [word for word in compress(words, np.isnan(values)) if not _PLACEHOLDER.fullmatch(word)]
