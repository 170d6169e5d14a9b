# @package _global_
# Learns the tests at one fixed wait (method.wait); risk-neutral.
method: {name: as, timing: fixed}
alpha: 1.0
