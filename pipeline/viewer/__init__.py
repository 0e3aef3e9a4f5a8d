"""`pipeline view`: a page on loopback on which to search, play and correct a folder of captions."""
