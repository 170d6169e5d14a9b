# What Hydra's launchers see of a sweep or a benchmark. The jobs themselves are `ras` commands.
defaults:
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

job: 0
hydra:
  output_subdir: null
  job: {name: ras, chdir: false}
  sweep: {subdir: .}
