# Every stage on drawn faces, in about a minute on two cores. It downloads nothing.
#
# The planted truth: identities of the groups Coarse, Medium and Fine lie in frequency bands 1, 3 and 5; gender shows
# in the lips alone, less reliably for women; and `site` changes nothing.
title: Demo on synthetic faces
output: results/demo
device: cpu
threads: 1

datasets:
  drawn_train: {reader: synthetic, options: {people: 100, images: 6, first: 1000}}
  drawn: {reader: synthetic, options: {people: 60, images: 4}}

verification:
  datasets:
    drawn: [texture, site]
  explain: true
  training:
    dataset: drawn_train
    by: texture
    leave_out: [Fine]
    network: {model: iresnet18, size: 64, options: {width: 8, blocks: [1, 1, 1, 1], embedding: 32}}
    loss: {scale: 16, margin: 0.3}
    schedule: {learning_rate: 0.1, epochs: 6, batch_size: 64, drops: [130]}

classification:
  target: gender
  classes: [female, male]
  datasets:
    drawn: [gender, site]
  explain: [drawn]
  attributions: {lbfc_b: drawn}
  training:
    dataset: drawn_train
    architectures:
      lbfc_b:
        network: {model: lbfc, size: 64, crop: arcface, options: {width: 12, dropout: 0.1}}
        schedule: {learning_rate: 0.01, epochs: 6}
        losses:
          CE: {}
          T: {triplet: 1}
          A+T: {triplet: 0.7, arcface: 0.1}

statistics: {fmr: 0.01}
