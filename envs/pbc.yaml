# 312 patients with primary biliary cholangitis, seen about yearly; the event is death within two years.
source: records
credit: Murtaugh and colleagues at the Mayo Clinic, Hepatology 20(1), 1994, through the R package survival.
download: "Write it from R, with write.csv(survival::pbcseq, \"pbcseq.csv\"), and put it"
data: data/pbcseq
records: {path: pbcseq.csv, patient: id, time: day}
outcome: {event: status, equals: 2, time: futime, within: 730, competing: []}  # a transplant (1) censors
folds: 5

time_unit: days
horizon: 2920
wait: {min: 180, max: 720, step: 90}
max_age: 400  # a yearly visit, give or take
# From Medicare's 2025 Clinical Laboratory Fee Schedule; the comments give billing codes.
currency: USD
visit_fee: 9.09  # 36415, a blood draw
tests:
  bilirubin: {price: 5.02, variables: [bili]}  # 82247
  albumin: {price: 4.95, variables: [albumin]}  # 82040
  alkaline_phosphatase: {price: 5.18, variables: [alk.phos]}  # 84075
  ast: {price: 5.18, variables: [ast]}  # 84450
  cholesterol: {price: 4.35, variables: [chol]}  # 82465
  platelets: {price: 4.48, variables: [platelet]}  # 85049
  prothrombin_time: {price: 4.29, variables: [protime]}  # 85610
free: [age, sex, trt, ascites, hepato, spiders, edema]  # stage needs a biopsy, and is left out
fixed: [age, sex, trt]
classes: [survives, dies]
