# Further settings of `ras train`, which rarely need changing. A run records them all.
reference:
  batch_size: 512
  candidates: 10         # networks, with sparsity penalties spaced geometrically between the next two values
  min_penalty: 0.8       # times 1 / the number of labels, like a prior
  max_penalty: 3.2
  members: 6             # the candidates with the lowest validation loss form the ensemble
  rare_fraction: 0.04    # if fewer labels differ from the commonest, they are oversampled; 0 never does
  rare_oversampling: 5
  calibration_min_labels: 10000  # with fewer, calibrating on training rows makes risks overconfident
  calibration_prior: 10  # the L2 penalty of that calibration
  ridge_patients: 1000   # with fewer recorded training patients, half of the members are a ridge regression
  ridge_variance: 2.0    # its prior variance, summed over the coefficients
patient_model:           # answers the orders on recorded data; see `result_source`
  knots: 9               # of each variable's path over time
  factors: 16            # shared by all variables
  components: 128        # of the factors' Gaussian mixture
  residuals: 2           # factors of each variable alone
  updates: null          # null grows with the cohort, from 400 to 1800
  batch_size: 128
  learning_rate: 0.03
  draws: 16              # per training patient, at most
  failure_rate: 0.02     # of orders in training, so that the policy learns to handle an empty result
  min_patients: 100      # with fewer training patients, result_source=auto replays
  trust: null            # the weight of the reference on drawn paths; null selects it on validation outcomes
  trust_standard_errors: 2.0  # it is the highest weight whose log loss is within this of the best
predictor:
  batch_size: 256        # episodes
  queries: 12            # times per episode at which the risk is compared
  validations: 6
  weight_decay: null     # null falls with the number of patients
  error_head_weight: 0.03  # of the loss of the head that predicts the KL error
  horizon_weight: 0.15   # of the risk at the horizon, relative to the whole follow-up
  joint_slowdown: 30     # divides the learning rate while the actor depends on the predictor (ASAC)
policy:
  minibatches: 8
  clip_range: 0.2
  gae_lambda: 0.8
  entropy_until: 0.8     # the fraction of training after which the entropy bonus is 0
  critic_width: 16
  prioritised_fraction: 0.6  # of each batch, sampled in proportion to a patient's past advantages
  priority_update_rate: 0.3
  validations: 8         # the weights of the best one are kept
  validation_levels: 5
  validation_patients: 3200
grid_search:             # over regular plans, for the range of lambda
  patients: 768
  test_sets: 12          # at most so many nested sets of tests
  min_price_factor: 0.45 # level 0 lies this far below the lambda at which the first plan pays
  gain_tolerance: 0.001  # level 1 may forgo this fraction of what tests can gain
imitation:               # of the best regular plans, before PPO
  episodes: 4096
  updates: 200
  batch_size: 1024
  learning_rate: 0.005
  random_fraction: 0.25  # of the actions, which keeps the actor exploring
front:
  levels: 101
  smoothing: 21          # neighbouring levels over which the divergence is smoothed
  patients: 20000        # validation patients, at most
fallback_search:         # for the fixed plans of `fallback`
  effort: 30             # generations
  budgets: 12
  min_lead: 1.0          # standard errors by which a learned policy must beat the plan
calibration:             # of the alert threshold, on validation patients who then select nothing
  share: 0.75            # of the validation patients; 0 sets none aside
  validation_patients: 400  # a share above 0.5 is lowered until so many remain
  min_events: 29         # none are set aside if they include fewer; 29 suffice for max_miss_rate=0.1
skill_significance: 0.01  # of the test against the risk from time alone; null skips the skill check
