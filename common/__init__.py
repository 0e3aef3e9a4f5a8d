"""The little that the other four packages share."""
