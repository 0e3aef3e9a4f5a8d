"""`pipeline ablate`: rows of settings times seeds, each a named run in one folder, and the table of their scores."""
