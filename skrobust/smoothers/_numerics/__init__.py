"""The numerical routines that the smoothers share."""
