defaults:
  - two-tables
  - _self_

out: reports/explore  # output directory for regions.csv, features.csv and subjects.csv
serve: true           # false exits after writing the tables
port: 0               # port of the page on 127.0.0.1; 0 selects a free port

# Input
subjects: null     # table with the id and the label, and optionally age, sex and visit
features: null     # wide table with region and measure in the column names, or AFQ's nodes.csv
streamlines: null  # directory of REGION.tck or .trk; subject-specific files are in SUBJECT/ or SUBJECT/VISIT/
label: null        # label column; by default one with a name such as class or diagnosis
case: []           # label of the patients, or a list of labels
control: []        # label of the controls; by default the only other label
id: []             # id column; by default the column that both tables share; "id=[A,B]" if the names differ
subject: null      # subject column, if the id identifies a scan; by default one with a name such as patient_id
age: null          # the age, sex and visit columns; by default found by their conventional names
sex: null
visit: null
ignore: []         # columns of either table to exclude
names: null        # format of wide column names, as in "names={measure}_{region}_{node}"; by default inferred
segments: 10       # each AFQ profile is averaged over this many segments; null keeps each node
asymmetry: true    # adds left minus right of each bilateral pair as a separate region

# Cohort and model; the page can change all but caliper, svm_c, tree_depth and jobs
min_age: null
max_age: null
balance: null      # true matches each patient to a control by sex and age; by default only if the groups differ
caliper: 0.5       # limit on the age difference within a matched pair, in standard deviations
model: svm         # or bayes, logistic, tree
svm_c: 0.1         # inverse regularisation strength of model=svm; 1 overfits small simulated cohorts
tree_depth: 4      # maximum depth of model=tree
top: 10            # number of features that are selected in each region
trees: 100         # number of extremely randomised trees that rank the features
folds: 5
repeats: 10
seed: 0
jobs: null         # worker processes; by default one per core
