name: ''
data:
  path: photos/labels.csv
  builder: ''
  builder_options: {}
  test_builder: ''
  test_builder_options: {}
  test_protocol: ''
  tfds_dir: ''
  manual_dir: ''
  targets:
  - level
  - grade
  scales: {}
  grades:
  - none
  - mild
  - severe
  units: {}
  conventions: {}
  image_size: 8
  resize: 10
  box: ''
  inputs:
  - v
  mirror: false
  mirror_negates: []
  protocol: ''
  fold: 0
  folds: 0
  validation_share: 0.15
  test_share: 0.15
  split_seed: 0
  max_examples: 0
augment:
  shift: 0.03
  zoom: 0.0
  color: 0.0
  blur_share: 0.05
  blur: 0.1
  blur_doubt: 1.0
model:
  backbone: eye_net
  pretrained: true
  start_from: ''
  head: hybrid
  objective: marginal
  sampling: auto
  num_samples: 50
  dropout: 0.0
  decoding: median
  soft_labels: null
  class_weights: null
  loss_weight: null
  second_loss_weight: null
  layer_options: {}
  loss_options: {}
  prior_biases: true
  embedding:
    enabled: true
    units: null
    noise: learned
    initial_std: 1.0
    ordinal_weight: 0.0001
    vib_weight: 1e-05
    distance: skl
    margin: 5.0
    mining: hard
trainer:
  epochs: 6
  batch_size: 8
  seed: 0
  optimizer: sgd
  learning_rate: 0.02
  head_rate_factor: null
  momentum: 0.9
  weight_decay: 0.0
  schedule: linear
  warmup: 0.05
  decay_at: []
  keep: best
  distillation:
    teachers: []
    weight: 1.0
    rounds: 1
    restart_share: 0.2
evaluation:
  coverage: 0.9
  tolerable_error: null
  cumulative_tolerance: 5.0
  joint_metric: ''
runtime:
  distribution_strategy: auto
  cpu_devices: 1
  precision: float32
  xla: null
  checkpoint_seconds: 600.0
  report: false
  export: true
