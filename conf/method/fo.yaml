# @package _global_
# Full observation: every test at the shortest wait.
method: {name: fo, orders: all}
