# The SFG paper's Table 3, and then its row 8 as Tables 4 to 6, Fig. 5 and §3.2 vary it, and with our additions.
# The anchor count, the loss weights and the decoding are the paper's: greedy, with repeats allowed. No frames are
# dropped, and every row trains for the whole schedule.
settings:
  model: sfg
  sfg.anchors: 10
  sfg.intra_weight: 1
  sfg.clip_output: frame
  sfg.tied_output: false
  train.temporal_dropout: 0
  sfg.sentence_plan: false
  train.patience: 0
  train.validation: {search: beam, block_ngrams: 0}
  captions: {search: beam, block_ngrams: 0}
rows:
  "1: vanilla transformer": {sfg.clip_size: 1, sfg.anchors: 0}
  "2: clip grouping": {sfg.anchors: 0}
  "3: video grouping, intra loss": {sfg.clip_size: 1, sfg.inter_weight: 0}
  "4: video grouping, inter loss": {sfg.clip_size: 1, sfg.intra_weight: 0}
  "5: video grouping, both losses": {sfg.clip_size: 1}
  "6: both groupings, intra loss": {sfg.inter_weight: 0}
  "7: both groupings, inter loss": {sfg.intra_weight: 0}
  "8: all of SFG":
  "random anchors": {sfg.anchor_spacing: random}
  "clips of three": {sfg.clip_size: 3}
  "eight anchors": {sfg.anchors: 8}
  "clips of three, eight anchors": {sfg.clip_size: 3, sfg.anchors: 8}
  "no anchor attention": {sfg.fusion: none}
  "added anchors": {sfg.fusion: add}
  "clips last": {sfg.block_order: clip_last}
  "triplet anchors": {sfg.anchor_start: triplets}
  "soft selection": {sfg.selection: soft}
  "printed selector": {sfg.selector: product, sfg.selection: soft}
  "lead: row 8 with leading anchors": {sfg.leading_anchors: true}
  "plan: row 8 with the sentence plan": {sfg.sentence_plan: true}
