# The first week of each hospital admission in MIMIC-III; the event is death in hospital within seven days.
source: records
credit: >-
  Johnson, Pollard and Mark, MIMIC-III Clinical Database, PhysioNet. The demo is under the Open Database License 1.0;
  the full database needs your own data use agreement.
download: >-
  Download ADMISSIONS, PATIENTS, LABEVENTS and D_LABITEMS, as .csv or .csv.gz, from
  https://physionet.org/content/mimiciii-demo/
data: data/mimic3
records:
  - path: LABEVENTS.csv
    patient: hadm_id
    person: subject_id  # a row without a hadm_id is assigned by person and time
    time: charttime
    variable: itemid
    value: valuenum
    unit: valueuom
    lookup: {path: D_LABITEMS.csv, code: itemid, name: label, where: {fluid: Blood, category: [Chemistry, Hematology]}}
    rename: {"50813": Lactate}  # a blood gas item
  - {path: ADMISSIONS.csv, patient: hadm_id}
  - {path: PATIENTS.csv, person: subject_id}
person: subject_id
start: admittime
birth: dob
max_years_of_age: 90  # the birth dates of patients over 89 are shifted by about 300 years
outcome: {event: hospital_expire_flag, equals: 1, competing: [0], time: dischtime, within: 168}

time_unit: hours
horizon: 168
wait: {min: 6, max: 48}
max_age: 24
# From Medicare's 2025 Clinical Laboratory Fee Schedule; the comments give billing codes.
currency: USD
visit_fee: 9.09  # 36415, a blood draw
tests:
  metabolic: {price: 8.46, variables: [Sodium, Potassium, Bicarbonate, Urea Nitrogen, Creatinine, Glucose]}  # 80048
  liver: {price: 8.17, variables: [Alkaline Phosphatase, Albumin, "Bilirubin, Total"]}  # 80076
  blood_count: {price: 6.47, variables: [Hematocrit, White Blood Cells, Platelet Count]}  # 85027
  lactate: {price: 11.57, variables: [Lactate]}  # 83605
  magnesium: {price: 6.70, variables: [Magnesium]}  # 83735
free: [age, gender, admission_type]
categories:
  admission_type: [ELECTIVE, EMERGENCY, NEWBORN, URGENT]
classes: [survives, dies]
