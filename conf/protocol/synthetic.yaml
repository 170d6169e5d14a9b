# @package _global_
budgets: [0.5, 1.5, 4.5]
ladder: [0.25, 0.75, 1, 2, 3, 7, 10]
delay: 0.035
# The published size, and lambdas with which each fixed wait of AS reaches the lowest and highest budget.
training: [env.patients=2000, "policy.cover=[100,200000]"]
published:  # Qin, van der Schaar and Lee, NeurIPS 2023
  ras: {setting: λ = 300, roc: 0.680, prc: 0.647, cost: 6.08, delay_0.3: 0.325, delay_0.5: 0.264, delay_0.7: 0.246, deficiency_q90: 10.40}
  neutral: {deficiency_q90: 20.01}
  nll: {setting: λ = 100, roc: 0.636, prc: 0.588, cost: 2.97, delay_0.3: 0.993, delay_0.5: 0.974, delay_0.7: 0.975}
  as: {setting: Δ = 1, roc: 0.671, prc: 0.614, cost: 4.50, delay_0.3: 0.577, delay_0.5: 0.522, delay_0.7: 0.479, deficiency_q90: 61.59}
  asac: {setting: μ = 0.01, roc: 0.605, prc: 0.559, cost: 0.46, delay_0.3: 1.099, delay_0.5: 1.066, delay_0.7: 1.052}
  fo: {setting: everything, roc: 0.680, prc: 0.655, cost: 31.00, delay_0.3: 0.502, delay_0.5: 0.349, delay_0.7: 0.285}
