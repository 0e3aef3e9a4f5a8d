"""The captioners, with their text handling, decoding, training and bundle."""
