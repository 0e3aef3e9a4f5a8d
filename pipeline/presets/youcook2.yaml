# SFG on YouCook2, as in Yu et al. (2023), with none of our additions but the selector.
# The paper's ResNet-200 and BN-Inception flow features were taken twice a second; these are the nearest public
# backbones. It states no width, optimiser, τ or σ, so those are our untuned choices.
# GloVe has to be downloaded by hand.
annotations: [youcookii_annotations_trainval.json]
draw_splits: false
model: sfg
features:
  appearance: resnet200d.ra2_in1k
  motion: pytorchvideo/i3d_r50
  rate: 2
sfg:
  width: 512
  heads: 8
  encoder_blocks: 2
  clip_size: 2
  anchors: 14
  anchor_start: triplets
  anchor_spacing: even
  block_order: clip_first
  fusion: concat
  intra_weight: 1
  inter_weight: 0.5
  feature_dropout: 0
  sentence_plan: false
train:
  epochs: 30
  patience: 0
  batch_size: 32
  learning_rate: 0.0003
  max_words: 60
  word_vectors: glove.6B.300d.txt
  label_smoothing: 0
  weight_averaging: 0
  temporal_dropout: 0
  validation:
    search: beam
    beam_width: 1
    block_ngrams: 0
    max_words: 60
captions:
  search: beam
  beam_width: 1
  block_ngrams: 0
  max_words: 60
evaluate:
  protocol: paragraph
