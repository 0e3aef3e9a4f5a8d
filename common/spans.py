"""Stretches of a video, in seconds."""

Span = tuple[float, float]  # start and end
Cue = tuple[str, float, float]  # text, start and end
