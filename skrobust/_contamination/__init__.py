"""The contamination mixture, its EM, the scale model and conformal calibration."""
