"""Captions to words and triplets, and words back to prose."""
