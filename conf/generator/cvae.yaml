defaults: [vae, _self_]

name: cvae
skew_remedy: class_experts
model:
  kl_weight: 0.5
  prior_components: 40
