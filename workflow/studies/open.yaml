# Both papers' methods on real faces that need no licence form, sized for a laptop.
# It downloads LFW, FairFace, YuNet, SFace and a ResNet-18: about 850 MB. A `path` that exists replaces a download.
title: SFace on LFW, and gender classifiers on FairFace
output: results/open

datasets:
  lfw: {reader: lfw, source: lfw, path: data/lfw}
  fairface_train:
    {reader: fairface, source: fairface, path: data/fairface, options: {split: train}, sample: {by: gender, per_group: 4500}}
  fairface: {reader: fairface, source: fairface, path: data/fairface, options: {split: val}}

verification:
  datasets:
    lfw: [gender]
  models:
    sface: {model: sface, weights: weights/sface.onnx}
  explain: true
  explained_pairs: 1000

classification:
  target: gender
  classes: [female, male]
  datasets:
    fairface: [gender, race, race+gender]
  attributions: {lbfc_b: fairface}
  training:
    dataset: fairface_train
    split: {unit: image, fractions: [0.93, 0.07, 0]}  # FairFace names no people
    twin: false
    architectures:
      lbfc_b:
        network: {model: lbfc, size: 64, crop: fairface, options: {width: 24}}
        schedule: {optimizer: adamw, learning_rate: 0.001, epochs: 8, drops: [780]}
        losses:
          CE: {}
          T: {triplet: 1}
          A: {arcface: 1}
          A+T: {triplet: 0.7, arcface: 0.1}
      resnet18:
        network:
          model: timm:resnet18.a1_in1k
          size: 96
          crop: fairface
          color: rgb
          mean: [123.675, 116.28, 103.53]
          std: [58.395, 57.12, 57.375]
        schedule: {optimizer: adamw, learning_rate: 0.001, epochs: 2, drops: [200]}
