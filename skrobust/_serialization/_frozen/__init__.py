"""Evaluators for the records of earlier formats. Their results and constants must never change."""
