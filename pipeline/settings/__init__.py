"""Settings: what there are (`common`, `tree`), how they are given and remembered, and which go into a key."""
