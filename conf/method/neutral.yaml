# @package _global_
# RAS without risk aversion.
method: {name: neutral}
alpha: 1.0
