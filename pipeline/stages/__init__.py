"""A file for each stage: what it checks beforehand, what its key holds, and the outputs that it writes."""

STAGE_NAMES = ("raw_videos", "features", "triplets", "train", "captions", "evaluate")
