features: null    # table with the case ID in its first column: long counts, a wide table or text
labels: null      # table with one row per annotation; by default the features' label column, if any
case: null        # case ID column; by default `case` in the labels, or the features' ID column
label: label      # label column; never used as a feature
classes: null     # classes in rank order, with the labels that each merges, as in "classes=[[1,2],3,[4,5]]"
ordered: null     # whether a tie resolves to the rounded mean; by default for numbers and for `classes`
group: null       # cases with the same value in this column stay in one fold; by default one such as patient_id
concept: null     # concept column of long counts; by default one such as concept or cui
text: []          # columns to read as text; by default those with sentences
counts: null      # whether a wide table contains counts; by default if its values are integers and often 0
ignore: []        # columns to exclude from the features
dictionary: null  # table whose first column lists the concepts or words to keep
topics: 100       # dimension of the latent semantic analysis of counts and text
seed: 0
