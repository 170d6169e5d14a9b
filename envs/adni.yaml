# The task of Qin, van der Schaar and Lee (NeurIPS 2023) on the Alzheimer's Disease Neuroimaging Initiative.
source: records
credit: The Alzheimer's Disease Neuroimaging Initiative (ADNI), under your own data use agreement.
download: With your own data use agreement, download ADNIMERGE.csv from https://adni.loni.usc.edu/
data: data/adni
records: {path: "ADNIMERGE*.csv", patient: RID, time: Years_bl, duplicates: mean}
outcome: {column: DX, classes: [CN, MCI, Dementia]}

time_unit: years
horizon: 5    # the published cost of full observation is that of about nine visits
wait: {min: 0.5, max: 1.5, step: 0.1}
max_age: 2
empty_visit_fee: 10
tests:
  FDG: {price: 1, variables: [FDG]}
  AV45: {price: 1, variables: [AV45]}
  Hippocampus: {price: 0.5, variables: [Hippocampus]}
  Entorhinal: {price: 0.5, variables: [Entorhinal]}
weight: 400
