# As the paper has it, with none of our additions but the selector. GloVe has to be downloaded by hand.
sfg:
  anchor_start: triplets
  intra_weight: 1
  inter_weight: 0.5
  feature_dropout: 0
  sentence_plan: false
train:
  patience: 0
  batch_size: 32
  max_words: 60
  word_vectors: glove.6B.300d.txt
  weight_averaging: 0
  temporal_dropout: 0
  validation: {search: beam, beam_width: 1, block_ngrams: 0, max_words: 60}
captions: {search: beam, beam_width: 1, block_ngrams: 0, max_words: 60}
