"""Do the intervals, bands and bounds hold, and how wide are they?"""
