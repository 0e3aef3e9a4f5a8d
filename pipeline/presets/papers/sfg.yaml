# As the paper prints it, with our optional additions off. Download GloVe by hand.
sfg:
  selector: product
  selection: soft
  clip_output: frame
  anchor_start: triplets
  intra_weight: 1
  inter_weight: 0.5
  tied_output: false
  feature_dropout: 0
  sentence_plan: false
train:
  min_steps_per_epoch: 1
  patience: 0
  batch_size: 32
  max_words: 60
  word_vectors: glove.6B.300d.txt
  weight_averaging: 0
  temporal_dropout: 0
  mixed_precision: false
  validation: {search: beam, beam_width: 1, block_ngrams: 0, whole_sentences: false, max_words: 60}
captions: {search: beam, beam_width: 1, block_ngrams: 0, whole_sentences: false, max_words: 60}
