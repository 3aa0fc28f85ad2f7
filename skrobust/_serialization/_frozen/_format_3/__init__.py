"""The calibrator of formats 2 and 3, which differ only in `ambiguous_range`."""
