run: null     # a run directory, a sweep's directory, or several: "run=[runs/a,runs/b]"
out: null     # the directory for front.csv, pareto.png and report.html; by default RUN/report
weight: null  # the lambda at which deficiencies are compared; by default the environment's
thresholds: null    # the risks at which alerts are scored; by default from the event rate, or [0.3,0.5,0.7] if simulated
budget: null        # of the policy that the report describes in detail; by default the knee
max_miss_rate: null # also scores the alert threshold that misses at most this share of events, as in 0.1
result_source: auto # answers orders on recorded data: as in training, by `replay`, or by the patient `model`
effort: 20          # generations of the search for the best fixed schedule; null omits that baseline
subgroups: null     # free variables to stratify the results by, as in [Age,GCS]; by default those that never change
timelines: false    # true shows a few real patients' timelines, so the report then holds patient data
predictions: false  # true writes that policy's per-patient risks and orders to OUT/predictions, which is patient data
site: null          # score on all patients of another site: a name under `sites`, a directory, or a YAML file
jobs: 4             # policies that are scored concurrently, at most one per core
env:
  data: null           # the current location of recorded data, if they have moved since training
  test_patients: null  # the number of patients to simulate; by default as in the run
