defaults:
  - env: null
  - _self_

split_seed: 0   # as in `ras train`
records: null   # a table, or an export's directory, for which a starter file is written
sheet: null     # of that table, if it is a workbook with several
encoding: utf-8 # of that table, if it is text
out: null       # the starter file; by default the name of `records` with .yaml, beside it
