defaults:
  - labels-files
  - two-tables
  - _self_

out: reports/curve    # output directory for the tables and report.html
folds: 10
repeats: 1            # repetitions of the cross-validation, each with new pools
pool: 600             # size of the unlabelled pool, drawn from the other folds; at most 10,000
starts: [10, 30, 50]  # sizes of the random seed sets
stop_kappa: 0.94      # stopping criterion, as in `ras labels next`
stop_lookahead: 20
jobs: 1               # folds to run in parallel
