# SFG's defaults beside the changes that bring them closer to the paper, for docs/measurements/papers.md.
rows:
  defaults:
  positions and clips: {sfg.keep_positions: true, sfg.clip_output: frame}
  separate output: {sfg.tied_output: false}
  soft selection: {sfg.selection: soft}
