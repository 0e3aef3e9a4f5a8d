"""The six stages, in order."""

STAGE_NAMES = ("raw_videos", "features", "triplets", "train", "captions", "evaluate")
