defaults:
  - labels-files
  - two-tables
  - _self_

out: next.csv       # .csv or .xlsx
n: 20               # number of cases to label next
second_opinions: 0  # maximum number of those that are already labelled
readers: 3          # maximum number of labels per case
prior_weight: 4     # weight of the model's prediction in a case's expected consensus, in labels
stop_kappa: 0.94    # stop once the predictions would keep this Cohen's kappa ...
stop_lookahead: 20  # ... if this many cases with the smallest margin were labelled as their runner-up class
