# The defaults alone, for the means and spreads of docs/results.md.
rows:
  defaults:
