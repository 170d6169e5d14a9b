{%- macro mapping(keys) -%}
{ {%- for key, value in keys.items() %}{{ key }}: {{ mapping(value) if value is mapping else value | yaml }}{{ "" if loop.last else ", " }}{% endfor -%} }
{%- endmacro -%}
# Replace each ???, check the proposals, and run: ras check env=records env.file=THIS_FILE
{% if schema.layouts | length == 1 -%}
records: {{ mapping(schema.layouts[0]) }}
# For further tables or sheets, such as one with a row per patient and no `time`, make that a list:
# records: [{path: A.xlsx, sheet: Visits, patient: ID, time: Date}, {path: A.xlsx, sheet: Patients, patient: ID}]
{% else -%}
records:
{% for layout in schema.layouts %}  - {{ mapping(layout) }}
{% endfor -%}
{% endif -%}
{% for path, reason in schema.unused_tables.items() -%}
# Not used: {{ path | yaml }} ({{ reason | replace("\n", " ") }})
{% endfor -%}
{% if schema.person -%}
person: {{ schema.person | yaml }}  # the stays of one person share a split
{% endif -%}
missing: []  # texts that mean "no value", such as [not done, haemolysed]
{% if schema.start -%}
start: {{ schema.start | yaml }}  # each patient's time 0; a time column gives the first record
{% endif -%}
{% if schema.birth -%}
birth: {{ schema.birth | yaml }}  # gives the variable age
{% endif -%}
{% set timing = schema.timing -%}
time_unit: {{ timing.unit | yaml }}
horizon: {{ timing.horizon | yaml }}
wait: {min: {{ timing.wait | yaml }}, max: {{ (timing.wait and 4 * timing.wait) | yaml }}}
max_age: {{ timing.max_age | yaml }}  # an order is answered by the latest recorded value no older than this
visit_fee: 0  # added to each visit with tests
tests:  # join the variables that one order returns, and move those that cost nothing to free
{%- for name in schema.tests or [none] %}
  {{ name | yaml }}: {price: "???", variables: [{{ name | yaml }}]}
{%- endfor %}
free: [{{ schema.free | map("yaml") | join(", ") }}]
# Not used so far: {{ schema.unused_columns | map("yaml") | join(", ") or "nothing" }}
# An input must be known at its row's time: never a summary or a fact from the end of follow-up.
# Possible outcome columns: {{ schema.outcome_candidates | map("yaml") | join(", ") or "none recognised" }}
outcome: "???"  # one of:
# outcome: {event: COLUMN, equals: 1, competing: [0], time: COLUMN, within: 365}  # an event within a window
# outcome: {column: COLUMN, classes: [mild, severe]}  # a state that changes
# outcome: {column: COLUMN, per: patient}             # one label per patient
{% if schema.patient_count < 1000 -%}
folds: 5  # with few patients, score on all of them by cross-validation
{% endif -%}
