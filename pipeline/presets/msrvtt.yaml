# SGN on MSR-VTT, as in Ryu et al. (2021) and their released settings, with nothing that goes beyond the paper.
# Their 3D-ResNeXt-101 has no maintained source, so the nearest Kinetics 3D ResNet stands in for it.
# GloVe has to be downloaded by hand.
annotations: [train_val_videodatainfo.json, test_videodatainfo.json]
draw_splits: false
model: sgn
features:
  appearance: resnet101.tv_in1k
  motion: pytorchvideo/slow_r50
  count: 30
triplets:
  min_count: 3
sgn:
  stream_width: 300
  word_width: 300
  phrase_key_width: 32
  phrase_inner_width: 512
  attention_width: 512
  lstm_width: 512
  feature_dropout: 0
  max_frames: 30
  group_by: phrases
  phrase_attention: projections
  suppress: true
  similarity_threshold: 0.2
  contrastive_weight: 0.16
train:
  epochs: 16
  patience: 0
  batch_size: 50
  optimizer: adamax
  learning_rate: 0.0007
  warmup: 0
  weight_decay: 0.00001
  clip_norm: 5
  max_words: 15
  word_vectors: glove.6B.300d.txt
  label_smoothing: 0
  weight_averaging: 0
  temporal_dropout: 0
  validation:
    search: beam
    beam_width: 5
    length_penalty: 1.6
    block_ngrams: 0
    max_words: 15
captions:
  search: beam
  beam_width: 5
  length_penalty: 1.6
  block_ngrams: 0
  max_words: 15
evaluate:
  protocol: coco
