"""`pipeline serve`: an HTTP API beside the viewer, with a queue of videos to caption."""
