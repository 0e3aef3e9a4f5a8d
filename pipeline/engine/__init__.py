"""Resumable work: operations, their journals, stages and executors. Nothing here knows of videos or captions."""
