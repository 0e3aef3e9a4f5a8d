# SFG's defaults without the side effects that docs/reference/sfg.md lists, for docs/measurements/papers.md.
rows:
  defaults:
  positions: {sfg.keep_positions: true}
  positions and clips: {sfg.keep_positions: true, sfg.clip_output: frame}
  separate output: {sfg.tied_output: false}
