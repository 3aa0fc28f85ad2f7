"""Parsers, the table encoder, scalers, the target transform and folds."""
