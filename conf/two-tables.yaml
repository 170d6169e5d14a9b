missing: []       # further texts that mean "no value"
sheet: null       # of a workbook; or one for each of the two tables, in the order above, as in "sheet=[A,B]"
encoding: utf-8
decimal: null     # point or comma, where a file leaves that unclear
