records: {path: visits.csv, patient: id, time: date}
start: admitted
time_unit: days
horizon: 100
wait: {min: 10, max: 40}
max_age: 15
visit_fee: 1
cap: 60
tests:
  liver: {price: 4, variables: [bili, alk.phos]}
  scan: {price: 20, variables: [scan], repeat_gap: 30, turnaround: 5}
free: [sex]
outcome: {column: died, per: patient}
