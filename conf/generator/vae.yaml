defaults: [_base, _self_]

name: vae
learning_rate: 0.002
model:
  latents: 16
  hidden: 256
  kl_weight: 1.0
  prior_components: 0
  reconstruction: cross_entropy
  layers: 1
  label_encoder: true
