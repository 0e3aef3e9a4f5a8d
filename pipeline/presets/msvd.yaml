# SGN on MSVD, with the sizes and schedule that Ryu et al. (2021) released. Their 3D-ResNeXt-101 has no maintained
# source, so the nearest Kinetics 3D ResNet stands in for it.
annotations: [video_corpus.csv]
splits: [train.list, valid.list, test.list]
draw_splits: false
model: sgn
features:
  appearance: resnet101.tv_in1k
  motion: pytorchvideo/slow_r50
  count: 30
triplets:
  min_count: 1
sgn:
  stream_width: 300
  word_width: 300
  phrase_inner_width: 512
  attention_width: 512
  lstm_width: 512
train:
  epochs: 20
  batch_size: 200
  optimizer: adamax
  learning_rate: 0.0007
  warmup: 0
  weight_decay: 0.00001
  clip_norm: 5
evaluate:
  protocol: coco
