# @package _global_
# RAS with the labels' log-loss in place of the divergence.
method: {name: nll, target: labels}
