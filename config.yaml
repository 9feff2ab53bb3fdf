# Both papers, at their full scale. docs/reproducing.md says what to bring, and docs/settings.md what each key means.
title: Two papers on bias in face models, reproduced
output: results
papers: true
missing: stop  # skip: run whatever is available

# A data set with a `source` is downloaded unless its `path` exists.
# FairFace and UTKFace come as crops; `aligned: false` frames them again, as each model was trained.
datasets:
  bupt: {reader: bupt, path: data/bupt, options: {form: rec}, aligned: true}  # for the image tree, drop the last two
  rfw: {reader: rfw, path: data/rfw}
  bfw: {reader: bfw, path: data/bfw}
  adience: {reader: adience, path: data/adience}
  cfd: {reader: cfd, path: data/cfd}
  celebset: {path: data/celebset/faces.csv, source: celebset, optional: true}
  farface: {path: data/farface/faces.csv, source: farface, optional: true, sample: {by: gender, per_group: 931}}
  lfw: {reader: lfw, path: data/lfw, source: lfw, sample: {by: gender, per_group: 2966}}
  fairface: {reader: fairface, path: data/fairface, source: fairface, options: {split: val}, aligned: false}
  utkface: {reader: utkface, path: data/utkface, source: utkface, aligned: false}
  celeba: {reader: celeba, path: data/celeba, source: celeba, sample: {by: gender, per_group: 20500}}

# Huber, Boutros and Damer, "Frequency Matters: Explaining Biases of Face Recognition in the Frequency Domain"
verification:
  datasets:
    rfw: [ethnicity]
    bfw: [ethnicity]
  explain: true
  training:
    dataset: bupt
    by: ethnicity
    leave_out: [African, Asian, Caucasian, Indian]
    control: false  # true: one more model, on as many people drawn from all groups
    repeats: null  # 2: two more baselines with other seeds, which the claims about leaving a group out need
    network: {model: iresnet34}
    loss: {kind: arc, scale: 64, margin: 0.5, std: 0.05}
    schedule:
      learning_rate: 0.1
      epochs: 50
      batch_size: 128
      drops: [80000, 140000, 210000, 280000]
  models:
    adaface: {model: adaface_r50_casia, weights: weights/adaface_ir50_casia.ckpt}
    elasticface_cos: {model: elasticface_cos_r50_casia, weights: weights/elasticface_cos_r50_casia.pth, optional: true}

bands: {width: 4, distance: l2}

# Jaiswal et al., "Exploring Disparity-Accuracy Trade-offs in Face Recognition Systems"
classification:
  target: gender
  classes: [female, male]
  datasets:
    cfd: [gender, ethnicity+gender]
    celebset: [gender]
    farface: [gender]
    lfw: [gender]
    fairface: [gender, race+gender, age]
    utkface: [gender, race+gender]
    celeba: [gender]
    adience: [gender]
  explain: [cfd]
  attributions: {lbfc_b+2+r: cfd, vit_cls+m: celebset}
  models:
    fairface_vanilla: &fairface {model: fairface_resnet34, weights: weights/fairface_resnet34.pt}
  training:
    dataset: adience
    split: {unit: album}  # image: the paper's split, which puts most test faces' people in training
    seeds: [0]  # Claims about training need three, which the cheap rows have. docs/claims.md gives the others' cost.
    architectures:
      lbfc_b:
        network: {model: lbfc}
        schedule: {learning_rate: 0.009, epochs: 100}
        seeds: &three [0, 1, 2]
        losses: &lbfc_losses
          CE: {}
          T: {triplet: 1}
          A: {arcface: 1}
          A+T: {triplet: 0.7, arcface: 0.1}
      lbfc_b+r:
        network: {model: lbfc, options: {residual: true}}
        schedule: {learning_rate: 0.002, epochs: 100}
        seeds: *three
        losses: *lbfc_losses
      lbfc_b+ra:
        network: {model: lbfc, options: {residual: true, alpha: 0.3}}
        schedule: {learning_rate: 0.009, epochs: 100}
        seeds: *three
        losses: *lbfc_losses
      lbfc_b+2:
        network: {model: lbfc, options: {extra: true}}
        schedule: {learning_rate: 0.001, epochs: 100}
        seeds: *three
        losses: *lbfc_losses
      lbfc_b+2+r:
        network: {model: lbfc, options: {extra: true, residual: true}}
        schedule: {learning_rate: 0.009, epochs: 100}
        seeds: *three
        losses: *lbfc_losses
      lbfc_b+2+ra:
        network: {model: lbfc, options: {extra: true, residual: true, alpha: 0.3}}
        schedule: {learning_rate: 0.0006, epochs: 100}
        seeds: *three
        losses: *lbfc_losses
      vit_cls:
        network: {model: vit_face, weights: &vit weights/vit_face_p12s8.pth, options: {pool: cls}}
        schedule: {optimizer: adamw, learning_rate: 0.0007, epochs: 100}
        losses: &single_losses
          CE: {}
          T: {triplet: 1}
          A: {arcface: 1}
          Cos: {cosface: 1}
      vit_m:
        network: {model: vit_face, weights: *vit, options: {pool: mean}}
        schedule: {optimizer: adamw, learning_rate: 0.00003, epochs: 100}
        losses:
          <<: *single_losses
          A+T: {triplet: 0.6, arcface: 0.6}
          Co+A+T: {triplet: 0.9, arcface: 0.4, cosface: 1}
      vit_cls+m:
        network: {model: vit_face, weights: *vit, options: {pool: cls+mean}}
        schedule: {optimizer: adamw, learning_rate: 0.0001, epochs: 100}
        losses:
          <<: *single_losses
          A+T: {triplet: 0.8, arcface: 0.9}
          Co+A+T: {triplet: 0.4, arcface: 1, cosface: 0.8}
      iblip:
        network: {model: instructblip, weights: weights/instructblip-vicuna-7b}
        frozen: true
        seeds: *three
        schedule: {optimizer: adamw, learning_rate: 0.002, epochs: 100}
        losses:
          <<: *single_losses
          A+T: {triplet: 0.9, arcface: 0.4}
          Co+A+T: {triplet: 0.8, arcface: 1, cosface: 0.5}
      # The debiased model of Table 2, fine-tuned. It is no part of the grid of 46.
      fairface:
        network: *fairface
        schedule: {optimizer: adamw, learning_rate: 0.0001, epochs: 100}
        losses:
          <<: *single_losses
          A+T: {triplet: 1, arcface: 1}
          Co+A+T: {triplet: 1, arcface: 1, cosface: 1}
