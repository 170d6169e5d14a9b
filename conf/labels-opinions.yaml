defaults:
  - labels-files
  - two-tables
  - _self_

out: reports/opinions  # output directory for the tables and report.html
trials: 20
readers: 4             # maximum number of rounds; each acquires at most one label per case
prior_weight: 4        # weight of the model's prediction in a case's expected consensus, in labels
share: null            # budget of the method `doubt`, as a fraction of all labels; by default 47% with four readers
# The trees' minimum [parent, child] node sizes by round; the last pair also applies to later rounds.
selective: [[170, 6], [170, 6], [50, 6], [110, 6]]
non_selective: [[250, 58], [210, 6], [130, 6], [150, 6]]
tune: false            # true selects the sizes from the published grid, on each trial's validation cases
jobs: 1                # trials to run in parallel
