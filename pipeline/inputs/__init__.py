"""Users' folders and annotation files, read into one manifest."""
