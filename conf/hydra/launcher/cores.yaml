# One job on each core of this machine.
defaults: [joblib]

n_jobs: -1
batch_size: 1
