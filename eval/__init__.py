"""Scoring protocols, metrics and the report."""
