# @package _global_
# Learns waits and tests, for the CVaR of the deficiency.
method: {name: ras}
