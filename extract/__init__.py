"""Video to timed frames to appearance and motion features, and the store that keeps them."""
