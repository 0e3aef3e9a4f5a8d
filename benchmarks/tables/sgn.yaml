# The SGN paper's Table 2. Decoding is the paper's: a beam of five. Every row trains for the whole schedule.
settings:
  model: sgn
  train.epochs: 4
  train.patience: 0
  train.validation: {search: beam, block_ngrams: 0}
  captions: {search: beam, block_ngrams: 0}
rows:
  "1: temporal attention": {sgn.group_by: none}
  "2: semantic aligner": {sgn.suppress: false, sgn.contrastive_weight: 0}
  "3: and phrase suppressor": {sgn.suppress: true, sgn.contrastive_weight: 0}
  "4: and contrastive attention": {sgn.suppress: true}
  "4, with free queries and keys": {sgn.suppress: true, sgn.phrase_attention: projections}
