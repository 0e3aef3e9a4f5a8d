# SFG on ActivityNet Captions. Yu et al. (2023) took ResNet-200 and BN-Inception flow features twice a second; these are
# the nearest public backbones. They state no width or optimiser, so those are our untuned choices.
annotations: [train.json, val_1.json, val_2.json]
splits: [anet_entities_val_1.json, anet_entities_test_1.json]
draw_splits: false
model: sfg
features:
  appearance: resnet200d.ra2_in1k
  motion: pytorchvideo/i3d_r50
  rate: 2
sfg:
  width: 512
  heads: 8
  anchors: 10
train:
  epochs: 30
  learning_rate: 0.0003
evaluate:
  protocol: paragraph
