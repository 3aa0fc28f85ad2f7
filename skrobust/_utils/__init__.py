"""Validation, threads, robust statistics, losses, stacking weights and balls."""
