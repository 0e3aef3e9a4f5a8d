# As the paper and its authors' code have it, with our optional additions off. Download GloVe by hand.
sgn:
  dropout: 0
  feature_dropout: 0
  feature_noise: 0
  phrase_attention: projections
  similarity_threshold: 0.2
  contrastive_weight: 0.16
  negatives: video
train:
  min_steps_per_epoch: 1
  patience: 0
  max_words: 15
  word_vectors: glove.6B.300d.txt
  weight_averaging: 0
  temporal_dropout: 0
  mixed_precision: false
  validation: {search: beam, beam_width: 5, length_penalty: 1.6, block_ngrams: 0, whole_sentences: false, max_words: 15}
captions: {search: beam, beam_width: 5, length_penalty: 1.6, block_ngrams: 0, whole_sentences: false, max_words: 15}
