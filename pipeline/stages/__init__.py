"""A file for each stage: what it depends on, its steps and their workers, and what it writes."""

STAGE_NAMES = ("raw_videos", "features", "triplets", "train", "captions", "evaluate")
