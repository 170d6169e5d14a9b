# One Slurm job of one core each. One that is pre-empted or runs out of time is queued again, and goes on.
defaults: [submitit_slurm]

submitit_folder: ${hydra.sweep.dir}/%j
cpus_per_task: 1
mem_gb: 8
timeout_min: 60
max_num_timeout: 5
