run: null      # a run directory
records: null  # the patients' table; several as "records=[a.csv,b.csv]", in the cohort's order, or their directory
budget: null   # the mean cost per patient; by default the knee
max_miss_rate: null  # such as 0.1: adds an alert that misses at most this share of events, with 95% confidence
require_skill: true  # false serves a run that did not beat the risk from time alone; never for patient care
now: null      # a date such as 2027-03-01, or a time since the start; by default each patient's latest record
out: plan.csv  # .csv or .xlsx
