"""The intervals, outlier probabilities and bands of format 1."""
