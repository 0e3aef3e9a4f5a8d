# SFG on YouCook2. Yu et al. (2023) took ResNet-200 and BN-Inception flow features twice a second; these are
# the nearest public backbones. They state no width or optimiser, so those are our untuned choices.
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
  anchors: 14
train:
  epochs: 30
  learning_rate: 0.0003
evaluate:
  protocol: paragraph
