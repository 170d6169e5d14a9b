# @package _global_
seeds: [0, 1]  # each takes about half an hour
