"""`caption --watch`: captioning files as they arrive, and raising alerts. Read `watcher.py` first."""
