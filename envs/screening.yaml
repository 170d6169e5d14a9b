# A made-up screening clinic: a cheap noisy test, a dear exact one, and a marker for the rare
# patients whose illness runs fast. Some patients drop out.
source: screening
patients: 10000
test_patients: 20000  # drawn afresh for evaluation
seed: 0               # which patients are drawn

time_unit: years
horizon: 6
wait: {min: 0.25, max: 2, step: 0.25}
visit_fee: 25
tests:
  screen: {price: 15, variables: [screen]}
  scan: {price: 300, variables: [scan]}
  marker: {price: 60, variables: [marker]}
free: [age, sex]
meanings:             # of coded values, for reports
  sex: {"0": female, "1": male}
classes: [well, ill]
weight: 500.0         # the lambda at which policies' deficiencies are compared
