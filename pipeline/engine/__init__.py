"""Resumable work: stages, steps, journals and executors. Nothing here knows of videos, models or captions."""
