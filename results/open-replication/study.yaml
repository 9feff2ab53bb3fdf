# Both papers' experiments on real faces that need no licence form, at a laptop's scale. docs/replication.md has the results.
# A `path` that exists replaces a download. The London set has no download: bring it, or the study goes on without it.
title: Two papers on bias in face models, replicated at a small scale
output: results/replication
papers: true
caveat: Small models on open data, not the papers' scale
threads: 1  # Networks this small are faster side by side.
device: cpu

datasets:
  lfw_train: &lfw {reader: lfw, source: lfw_with_race, path: data/lfw, people: [0, 0.7]}
  lfw_test: {<<: *lfw, people: [0.7, 1]}
  lfw_race: {<<: *lfw, people: [0, 1], sample: {by: race, per_group: 600, at_most: true}}
  lfw: {<<: *lfw, people: null, sample: {by: gender, per_group: 2966}}
  fairface_train:
    {reader: fairface, source: fairface, path: data/fairface, options: {split: train}, sample: {by: gender, per_group: 8000}}
  fairface: {reader: fairface, source: fairface, path: data/fairface, options: {split: val}}
  utkface: {reader: utkface, source: utkface, path: data/utkface, aligned: false, sample: {by: gender, per_group: 2500}}
  london: {path: data/london/faces.csv, optional: true}

# "Frequency Matters", with gender as the group: LFW has too few people of most races to train on.
verification:
  datasets:
    lfw_test: [gender]
    lfw_race: [race]
  explain: true
  explained_pairs: 20000
  models:
    sface: {model: sface, weights: weights/sface.onnx}
    mobilefacenet: {model: mobilefacenet, weights: weights/mobilefacenet.onnx}
  training:
    dataset: lfw_train
    audited_on: [lfw_test]
    by: gender
    leave_out: [female, male]
    control: true
    repeats: 2
    network: {model: iresnet18, size: 48, options: {width: 16, blocks: [1, 1, 1, 1], embedding: 128, dropout: 0.4}}
    loss: {scale: 16, margin: 0.3}
    schedule: {learning_rate: 0.1, epochs: 20, batch_size: 128, drops: [900, 1250]}

# "Exploring Disparity-Accuracy Trade-offs"
classification:
  target: gender
  classes: [female, male]
  datasets:
    fairface: [gender]
    lfw: [gender]
    utkface: [gender]
    london: [gender]
  attributions: {lbfc_b+2+r: fairface}
  training:
    dataset: fairface_train
    split: {unit: image, fractions: [0.93, 0.07, 0]}  # FairFace names no people
    seeds: [0, 1, 2]
    architectures:
      lbfc_b: &lbfc
        network: &small {model: lbfc, size: 64, crop: fairface, options: {width: 24}}
        schedule: {optimizer: adamw, learning_rate: 0.001, epochs: 9, drops: [1390, 1860]}
        losses: &losses
          CE: {}
          T: {triplet: 1}
          A: {arcface: 1}
          A+T: {triplet: 0.7, arcface: 0.1}
      lbfc_b+r: {<<: *lbfc, network: {<<: *small, options: {width: 24, residual: true}}}
      lbfc_b+ra: {<<: *lbfc, network: {<<: *small, options: {width: 24, residual: true, alpha: 0.3}}}
      lbfc_b+2: {<<: *lbfc, network: {<<: *small, options: {width: 24, extra: true}}}
      lbfc_b+2+r: {<<: *lbfc, network: {<<: *small, options: {width: 24, extra: true, residual: true}}}
      lbfc_b+2+ra: {<<: *lbfc, network: {<<: *small, options: {width: 24, extra: true, residual: true, alpha: 0.3}}}
      # In the place of the paper's frozen InstructBLIP, with that model's losses.
      resnet18:
        network:
          model: timm:resnet18.a1_in1k
          size: 160
          crop: fairface
          color: rgb
          mean: [123.675, 116.28, 103.53]
          std: [58.395, 57.12, 57.375]
        frozen: true
        schedule: {optimizer: adamw, learning_rate: 0.002, epochs: 15, drops: [1860, 2790]}
        losses:
          <<: *losses
          Cos: {cosface: 1}
          A+T: {triplet: 0.9, arcface: 0.4}
          Co+A+T: {triplet: 0.8, arcface: 1, cosface: 0.5}

statistics: {fmr: 0.01}  # At a lower rate the small verifiers reject most genuine pairs.
