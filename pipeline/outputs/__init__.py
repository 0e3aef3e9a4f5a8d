"""Captions, and the files that people get them in."""
