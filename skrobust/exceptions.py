"""The warnings that users may want to filter."""


class PlausibleOutliersWarning(UserWarning):
    """Rows with plausible targets were flagged, and they hold a large share of the total."""
