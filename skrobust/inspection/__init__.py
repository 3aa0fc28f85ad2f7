"""From a dirty table to a list of the cells to check."""

from skrobust.inspection._review import review

__all__ = ["review"]
