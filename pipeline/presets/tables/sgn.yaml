# The SGN paper's Tables 2 and 3, and then its row 4 without each of our departures.
# Decoding is the paper's: a beam of five. Every row trains for the whole schedule.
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
  "printed phrases": {sgn.phrase_attention: projections}
  "longer phrases": {sgn.phrase_distance_penalty: 0.2}
  "wide aligner": {sgn.attention_width: 512}
  "wide words": {sgn.word_width: 300}
  "negatives by video": {sgn.negatives: video}
  "no dropout": {sgn.dropout: 0}
