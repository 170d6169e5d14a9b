defaults:
  - _self_
  - protocol: null

out: null       # the benchmark's directory, by default runs/benchmark-ENV; the same command goes on where it stopped
seeds: [0, 1, 2, 3, 4]
methods: [ras, neutral, nll, as, asac, fo, never, random, regular, fixed, fixed_closing, threshold, greedy,
          clinicians, shuffled]  # clinicians take part on recorded data only
effort: 30      # of the search for each baseline, in generations
jobs: 1         # seeds at once, each in a process of its own; or use hydra/launcher=
only: null      # a seed: does that seed's share and writes no report, as each job does

# A built-in environment may set these in conf/protocol:
budgets: []     # at which the methods are compared; by default 0.2, 0.5 and 1.3 times the cost of recorded care
ladder: []      # further budgets, which fill in the curves
delay: null     # the cost of reaching this delay at risk 0.5 is reported
training: []    # settings of `ras train` that come before yours
published: {}   # figures to show beside ours
