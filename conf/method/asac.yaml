# @package _global_
# Selects tests on a grid, and learns with its own predictor from the labels; risk-neutral.
method: {name: asac, timing: grid, target: labels, own_predictor: true}
alpha: 1.0
