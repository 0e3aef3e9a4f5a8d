# The SGN paper's Tables 2 and 3. Decoding is the paper's: a beam of five. Every row trains for the whole schedule.
settings:
  model: sgn
  train.patience: 0
  train.validation: {search: beam, block_ngrams: 0}
  captions: {search: beam, block_ngrams: 0}
rows:
  "1: temporal attention": {sgn.group_by: none}
  "2: semantic aligner": {sgn.suppress: false, sgn.contrastive_weight: 0}
  "3: and phrase suppressor": {sgn.contrastive_weight: 0}
  "4: and contrastive attention":
  "grouped by word": {sgn.group_by: words}
