# The same, with one GPU each.
defaults: [slurm]

cpus_per_task: 2
gpus_per_node: 1
mem_gb: 16
