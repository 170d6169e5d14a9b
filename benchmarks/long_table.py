"""Writes a synthetic long table as CSV or Parquet, each with its cohort file.

python benchmarks/long_table.py DIRECTORY ROW_COUNT
"""

import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

NAMED_ROWS_PER_PATIENT, NAMED_VARIABLE_COUNT, BATCH_SIZE = 200, 20, 1_000_000
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "time": pa.timestamp("s"),
        "name": pa.string(),
        "value": pa.float64(),
        "died": pa.int64(),
    }
)
DEFINITION = """
records: {{path: {file}, patient: id, time: time, variable: name, value: value}}
start: time
time_unit: days
horizon: 720
wait: {{min: 30, max: 180}}
max_age: 60
tests: {{panel: {{price: 10, variables: [{variables}]}}}}
outcome: {{column: died, per: patient}}
"""


def write_long_table(directory, row_count, formats=("csv", "parquet"), named_share=1.0):
    """Write rows.FORMAT and FORMAT.yaml. The cohort names the variables of `named_share` of the rows.

    The rows are unsorted and nearly all times are distinct, which is the slowest case.
    """
    rng = np.random.default_rng(0)
    variables = [f"lab{index}" for index in range(round(NAMED_VARIABLE_COUNT / named_share))]
    patient_count = int(row_count * named_share) // NAMED_ROWS_PER_PATIENT
    with ExitStack() as stack:
        writers = [stack.enter_context(open_writer(directory / f"rows.{name}")) for name in formats]
        for start in range(0, row_count, BATCH_SIZE):
            size = min(BATCH_SIZE, row_count - start)
            patient = rng.integers(patient_count, size=size)
            seconds = 1_500_000_000 + patient * 3600 + rng.integers(720 * 86_400, size=size)
            names = pa.array(variables).take(rng.integers(len(variables), size=size))
            columns = [patient, seconds, names, rng.lognormal(3, 1, size).round(2), patient % 2]
            for writer in writers:
                writer.write_table(pa.table(columns, schema=SCHEMA))
    for name in formats:
        definition = DEFINITION.format(
            file=f"rows.{name}", variables=", ".join(variables[:NAMED_VARIABLE_COUNT])
        )
        (directory / f"{name}.yaml").write_text(definition)


def open_writer(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.ParquetWriter(path, SCHEMA)
    return pyarrow.csv.CSVWriter(path, SCHEMA, write_options=pyarrow.csv.WriteOptions(quoting_style="none"))


if __name__ == "__main__":
    write_long_table(Path(sys.argv[1]), int(sys.argv[2]))
