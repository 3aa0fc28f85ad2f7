"""How long does it take? Run these alone, on an idle machine."""
