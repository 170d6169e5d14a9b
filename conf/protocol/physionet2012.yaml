# @package _global_
budgets: [20, 60, 180, 420]  # the last pays for what the clinicians ordered
ladder: [10, 30, 42, 85, 120, 270]
