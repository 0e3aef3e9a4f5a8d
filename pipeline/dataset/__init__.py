"""Clips cut out of a folder's videos: a training set, or the hits of a search."""
