# @package _global_
seeds: [0, 1, 2]  # each trains every method in each of five folds
