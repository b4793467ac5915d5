defaults: [_base, _self_]

name: conv_cvae
skew_remedy: class_experts
batch_size: 32
learning_rate: 0.003
model:
  latents: 32
  hidden: 16
  kl_weight: 0.5
  prior_components: 40
  reconstruction: cross_entropy
