"""The levels of a categorical column, however they are spelled."""

import unicodedata
import warnings
from collections import Counter
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np

from skrobust._preprocessing._columns import Column, as_words
from skrobust._preprocessing._numbers import NumberFormat, is_quantity
from skrobust._utils._typing import Array
from skrobust._utils._warnings import LIBRARY_DIRECTORIES

FEW_LEVELS = 12  # Up to this many are taken to be a complete list, such as the months.
_MOST_DIGITS = 30  # Past this, a word such as "1e500" is a code rather than a number.


class Levels:
    """Numbers a column's levels from 0. The next code means missing, and the last one unknown."""

    def __init__(
        self, words: list[str], is_complete: bool, number_format: NumberFormat | None = None
    ) -> None:
        self.words = words  # The commonest first
        self.is_complete = is_complete  # Whether a level that is not listed would be a surprise
        self.number_format = number_format  # If the levels are numbers, such as "$1,200"

    @classmethod
    def learn(cls, column: Column, weights: Array, number_format: NumberFormat | None) -> "Levels":
        """Keep the levels that occur twice. A level seen once would only identify its row."""
        words, places = as_words(column)
        present = places >= 0
        rows = np.bincount(places[present], minlength=len(words))
        totals = np.bincount(places[present], weights[present], len(words))
        is_few = len(words) <= FEW_LEVELS
        # Among a few levels, one heavy row is the summary of a group rather than a person.
        repeated = (rows > 1) | (is_few & (totals >= 2))
        kept = Counter({words[i]: totals[i] for i in np.flatnonzero(repeated)})
        known = {_meaning(word) for word in kept}
        strays = Counter(_meaning(words[i]) for i in np.flatnonzero(~repeated))
        kept.update({word: n for word, n in strays.items() if n > 1 and word not in known})
        levels = sorted(kept, key=lambda word: (-kept[word], word))
        return cls(levels, is_few and bool(kept), number_format)

    @property
    def n_codes(self) -> int:
        """The number of codes, with those for missing and unknown."""
        return len(self.words) + 2

    @property
    def are_many(self) -> bool:
        """Whether a column for each level would be too many."""
        return len(self.words) > FEW_LEVELS

    def read(self, name: Any, column: Column, validate: bool = True) -> Array:
        """Return each row's code."""
        words, places = as_words(column)
        unknown, exact = len(self.words) + 1, self.by_spelling
        codes = [
            exact[word] if word in exact else self._by_meaning.get(_meaning(word), unknown)
            for word in words
        ]
        if self.number_format is not None and unknown in codes:
            indices = [
                i for i, word in enumerate(words) if codes[i] == unknown and is_quantity(word)
            ]
            numbers = self.number_format.read(
                name, np.array(words, dtype=object)[indices], validate
            )
            by_number = {number: i for i, number in enumerate(self.number_format.parse(self.words))}
            for index, number in zip(indices, numbers, strict=True):
                if abs(number) < 2**53:  # Longer identifiers may round to the same float.
                    codes[index] = by_number.get(number, unknown)
        # One row with a new level is ordinary. A batch of nothing else has been recoded.
        if self.is_complete and set(codes) == {unknown} and np.sum(places >= 0) > 1:
            warnings.warn(
                f"Column {name!r} holds none of the levels that the model knows, such as "
                f"{self.words[:3]}. Its values, such as {words[:3]}, tell the model nothing.",
                skip_file_prefixes=LIBRARY_DIRECTORIES,
            )
        return np.array([*codes, len(self.words)], dtype=np.float64)[places]

    @cached_property
    def by_spelling(self) -> dict[str, int]:
        """The code of each level, as it was written in training."""
        return {word: code for code, word in enumerate(self.words)}

    @cached_property
    def _by_meaning(self) -> dict[str, int]:
        return {_meaning(word): code for code, word in reversed(list(enumerate(self.words)))}


def _meaning(word: str) -> str:
    """Return a word without its case, its spacing and its way of writing a number."""
    word = " ".join(unicodedata.normalize("NFKC", word).casefold().split())
    try:
        number = Decimal(word)
    except InvalidOperation:
        return word
    if not number.is_finite() or abs(number.adjusted()) > _MOST_DIGITS:
        return word
    return str(int(number)) if number == int(number) else str(np.float32(word))
