# The defaults alone, for the means and spreads of docs/measurements/quality.md.
rows:
  defaults:
