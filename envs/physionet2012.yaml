# The first 48 hours of 8,000 stays in intensive care; the event is death in hospital.
source: records
credit: >-
  Silva, Moody, Scott, Celi and Mark, PhysioNet/Computing in Cardiology Challenge 2012,
  under the Open Data Commons Attribution licence 1.0.
download: >-
  Download set-a.tar.gz, set-b.tar.gz, Outcomes-a.txt and Outcomes-b.txt from
  https://physionet.org/content/challenge-2012/
data: data/physionet2012
records:
  - {path: set-a, format: file_per_patient, time: Time, variable: Parameter, value: Value, duplicates: mean}
  - {path: Outcomes-a.txt, patient: RecordID, outcome_only: true}  # its scores hold hindsight
sites:
  b: {set-a: set-b, Outcomes-a.txt: Outcomes-b.txt}
test_site: b
missing: [-1]
valid:  # a disconnected line or an empty field is charted as 0
  SysABP: {above: 0}
  DiasABP: {above: 0}
  MAP: {above: 0}
  NISysABP: {above: 0}
  NIDiasABP: {above: 0}
  NIMAP: {above: 0}
  Weight: {above: 0}
  Temp: {above: 0}  # also 0 °F, as -17.8
absent: allow  # a sample of the stays may lack a rare variable
outcome: {column: In-hospital_death, per: patient}
end: horizon

time_unit: hours
horizon: 48
wait: {min: 1, max: 12, step: 1}
max_age: 24               # an order is answered by the latest recorded value no older than this
# From Medicare's 2025 Clinical Laboratory Fee Schedule; the comments give billing codes.
currency: USD
visit_fee: 9.09  # 36415, a blood draw
tests:
  metabolic: {price: 8.46, variables: [Na, K, HCO3, BUN, Creatinine, Glucose]}  # 80048
  liver: {price: 8.17, variables: [ALP, ALT, AST, Albumin, Bilirubin]}  # 80076
  blood_count: {price: 6.47, variables: [HCT, WBC, Platelets]}  # 85027
  blood_gas: {price: 26.07, variables: [pH, PaCO2, PaO2, SaO2]}  # 82803
  lactate: {price: 11.57, variables: [Lactate]}  # 83605
  troponin: {price: 12.47, variables: [TroponinI, TroponinT]}  # 84484
  magnesium: {price: 6.70, variables: [Mg]}  # 83735
  cholesterol: {price: 4.35, variables: [Cholesterol]}  # 82465
free: [Age, Gender, Height, Weight, ICUType, GCS, HR, Temp, RespRate, Urine, FiO2, MechVent,
       SysABP, DiasABP, MAP, NISysABP, NIDiasABP, NIMAP]
categories:
  ICUType: [1, 2, 3, 4]
meanings:  # of coded values, for reports
  Gender: {"0": female, "1": male}
  ICUType: {"1": coronary care, "2": cardiac surgery recovery, "3": medical, "4": surgical}
classes: [survives, dies]
weight: 300.0                  # the lambda at which policies' deficiencies are compared
checkpoints: [12, 24, 36, 48]  # times at which the AUROC is reported
