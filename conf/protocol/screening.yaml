# @package _global_
budgets: [100, 300, 900]
ladder: [50, 175, 500, 1500]
