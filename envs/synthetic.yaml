# The task of Qin, van der Schaar and Lee (NeurIPS 2023): a rare disease, one dear and exact
# test (x0), one cheap and noisy one (x1), and two that tell nothing.
source: synthetic
patients: 20000       # the published size is 2000
test_patients: 20000  # drawn afresh for evaluation
seed: 0               # which patients are drawn

time_unit: units
horizon: 2.0
wait: {min: 0.2, max: 1.0, step: 0.05}
empty_visit_fee: 10.0
tests:
  x0: {price: 1.0, variables: [x0]}
  x1: {price: 0.1, variables: [x1]}
  x2: {price: 1.0, variables: [x2]}
  x3: {price: 1.0, variables: [x3]}
classes: [well, ill]
weight: 300.0         # the lambda at which policies' deficiencies are compared
