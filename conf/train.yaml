defaults:
  - env: null
  - _self_
  - /hyperparameters
  - method: ras

out: null       # a new directory for the run; by default runs/ENV-DATE-TIME
resume: false   # true continues the interrupted run in out=, or starts it
seed: 0         # of the networks and their training
split_seed: 0   # of the split into training and validation patients
alpha: 0.1      # the share of worst-served patients in the CVaR; 1 is risk-neutral
mix: 0.25       # the CVaR's part in the objective, the rest being the mean; 1 is pure CVaR
fallback: null  # serve the best fixed plan where learning cannot beat it; null does so on small recorded cohorts
result_source: auto  # what answers an order on recorded data: model (a patient model), replay (the records), or auto
device: auto    # auto, cpu, cuda or cuda:N
static_shapes: null  # true replays each update as a CUDA graph, false drops finished patients; null suits the device
threads: 1      # CPU threads; the networks are too small to keep many busy

method:         # method=NAME sets these
  name: ras
  timing: free  # free: any allowed wait; grid: multiples of the shortest; fixed: always method.wait
  wait: null    # with fixed timing; null is the longest allowed
  target: reference     # reference: the divergence from it; labels: their log-loss
  own_predictor: false  # true: the predictor learns the target too, and goes on learning with the policy
  orders: chosen        # all: every test at the shortest wait, and no policy is learned
reference:      # learns the labels from everything that was recorded
  width: null   # null, here and below, picks a number that suits the cohort's size
  updates: null
  learning_rate: 0.006
predictor:      # learns the reference from what was bought
  width: null
  updates: null
  learning_rate: 0.01
policy:         # the actor-critic
  width: null
  updates: null
  learning_rate: 0.01
  levels: 8     # values of lambda in each batch
  patients: null  # per level; null is 64 or 128, and more with static shapes
  replays: 4    # rollouts of each patient, which are compared with one another
  entropy: 0.2  # the exploration bonus at the start; it falls to 0
  closing: null # extra weight, in training only, on the risk at the end of follow-up; 0 is the plain deficiency,
                # and null is 0.2, or 0.6 for one label per patient unless result_source=replay
  cover: []     # values of lambda that the levels must span, besides the range that training finds
