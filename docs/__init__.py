"""The manual. `python -m docs.run` runs its code."""
