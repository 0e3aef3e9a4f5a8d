# Rows 1, 2, 5 and 8 of the SFG paper's Table 3, the three anchor starts, and our sentence plan.
# Decoding is the paper's: greedy, with repeats allowed. Every row trains for the whole schedule.
settings:
  model: sfg
  sfg.sentence_plan: false
  train.epochs: 6
  train.patience: 0
  train.validation: {search: beam, block_ngrams: 0}
  captions: {search: beam, block_ngrams: 0}
rows:
  "1: vanilla transformer": {sfg.clip_size: 1, sfg.anchors: 0}
  "2: clip grouping": {sfg.anchors: 0}
  "5: video grouping and both losses": {sfg.clip_size: 1, sfg.anchor_start: frames}
  "8: all of SFG, anchors from frames": {sfg.anchor_start: frames}
  "8, anchors from triplets": {sfg.anchor_start: triplets}
  "8, anchors mixed": {sfg.anchor_start: mixed}
  "1 with the sentence plan": {sfg.clip_size: 1, sfg.anchors: 0, sfg.sentence_plan: true}
  "8 with the sentence plan": {sfg.anchor_start: frames, sfg.sentence_plan: true}
