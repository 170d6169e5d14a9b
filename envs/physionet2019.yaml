# Up to a week in intensive care, hour by hour; the label turns 1 six hours before the onset of sepsis.
source: records
credit: >-
  Reyna, Josef, Jeter, Shashikumar, Westover, Nemati, Clifford and Sharma,
  PhysioNet/Computing in Cardiology Challenge 2019.
download: >-
  Download training_setA and training_setB, as directories or archives, from
  https://physionet.org/content/challenge-2019/
data: data/physionet2019
records: {path: training_setA, format: file_per_patient, time: ICULOS}
sites:
  b: {training_setA: "training_setB*"}  # the other hospital: ras evaluate site=b
outcome: {column: SepsisLabel}
valid:
  # Total calcium in mg/dL. Hospital B's column also holds ionised calcium, near 1.2 mmol/L or 4.7 mg/dL.
  Calcium: {above: 5.5}
  FiO2: {above: 0, below: 1.01}  # a fraction

time_unit: hours
horizon: 168
wait: {min: 1, max: 12}
max_age: 24
# From Medicare's 2025 Clinical Laboratory Fee Schedule; the comments give billing codes.
currency: USD
visit_fee: 9.09  # 36415, a blood draw
tests:
  metabolic: {price: 8.46, variables: [Potassium, Chloride, HCO3, BUN, Creatinine, Calcium, Glucose]}  # 80048
  liver: {price: 8.17, variables: [AST, Alkalinephos, Bilirubin_total, Bilirubin_direct]}  # 80076
  blood_count: {price: 6.47, variables: [Hct, Hgb, WBC, Platelets]}  # 85027
  blood_gas: {price: 26.07, variables: [pH, PaCO2, BaseExcess, SaO2]}  # 82803
  lactate: {price: 11.57, variables: [Lactate]}  # 83605
  troponin: {price: 12.47, variables: [TroponinI]}  # 84484
  magnesium: {price: 6.70, variables: [Magnesium]}  # 83735
  phosphate: {price: 4.74, variables: [Phosphate]}  # 84100
  ptt: {price: 6.01, variables: [PTT]}  # 85730
  fibrinogen: {price: 9.72, variables: [Fibrinogen]}  # 85384
free: [Age, Gender, Unit1, Unit2, HospAdmTime, HR, O2Sat, Temp, SBP, MAP, DBP, Resp, EtCO2, FiO2]
fixed: [Age, Gender, Unit1, Unit2, HospAdmTime]
meanings:
  Gender: {"0": female, "1": male}
classes: [no sepsis, sepsis]
