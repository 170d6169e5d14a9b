"""Writes the synthetic export of a kidney clinic. It represents no real patient or disease.

python examples/make_export.py DIRECTORY [--relational]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

PATIENT_COUNT, NEW_PATIENT_COUNT = 400, 6
TODAY = pd.Timestamp("2027-03-01")
CSV_OPTIONS = {"sep": ";", "date_format": "%d.%m.%Y", "index": False}
LAB_ITEMS = pd.DataFrame(
    [
        (101, "eGFR", "mL/min"),
        (102, "Albuminuria", "mg/g"),
        (103, "Potassium", "mmol/L"),
        (201, "Ultrasound", ""),
    ],
    columns=["Item ID", "Label", "Unit"],
)
MG_PER_G_IN_MG_PER_MMOL = 8.84  # of albumin per creatinine


def simulate_patient(number, rng):
    """Return the patient's row, and a row per result."""
    is_new, mrn = number > PATIENT_COUNT, f"{number:04}"
    enrolled = TODAY - pd.Timedelta(days=rng.integers(100, 500) if is_new else rng.integers(2200, 3000))
    is_diabetic = rng.random() < 0.3
    initial_egfr, daily_decline = rng.uniform(30, 70), rng.lognormal(1.5 + 0.5 * is_diabetic, 0.7) / 365
    failure_day = (initial_egfr - 10) / daily_decline
    censoring_day = min(rng.exponential(10_000), (TODAY - enrolled).days)
    last_day = (TODAY - enrolled).days if is_new else int(min(failure_day, censoring_day))
    results, day = [], 0
    while day <= last_day:
        albuminuria = round(daily_decline * 2e4 * rng.lognormal(0, 0.4))
        values = {
            "eGFR": round(max(initial_egfr - daily_decline * day + rng.normal(0, 3), 5), 1),
            "Albuminuria": albuminuria if albuminuria < 900 else ">900",
            "Potassium": round(rng.normal(4.5, 0.4), 1),
            "Ultrasound": "scarred" if daily_decline * 365 + rng.normal(0, 4) > 9 else "normal",
        }
        ordered = [name for name in values if rng.random() < (0.3 if name == "Ultrasound" else 0.95)]
        results += [(mrn, enrolled + pd.Timedelta(days=day), name, values[name]) for name in ordered]
        day += int(rng.integers(70, 130))
    row = {"MRN": mrn, "Enrolled": enrolled, "Age": rng.integers(40, 85), "Sex": rng.choice(["F", "M"])}
    row["Diabetes"] = "yes" if is_diabetic else "no"
    if not is_new:
        row["Status"] = "dialysis" if failure_day < censoring_day else "well"
        row["Last seen"] = enrolled + pd.Timedelta(days=last_day)
    return row, results


def convert_to_database_layout(labs):
    """Replace test names by codes, and add a second unit and cancelled rows, as a laboratory system has."""
    labs = labs.merge(LAB_ITEMS, how="left", left_on="Test", right_on="Label").assign(State="final")
    albuminuria = pd.to_numeric(labs["Result"].where(labs["Test"] == "Albuminuria"), errors="coerce")
    is_converted = albuminuria.notna() & (labs["Date"] >= "2023-01-01")
    labs.loc[is_converted, "Result"] = (albuminuria / MG_PER_G_IN_MG_PER_MMOL).round(1)
    labs.loc[is_converted, "Unit"] = "mg/mmol"
    cancelled = labs[labs["Test"] == "Potassium"][::40].assign(Result=9.9, State="cancelled")
    return pd.concat([labs, cancelled]).sort_index()[["MRN", "Date", "Item ID", "Result", "Unit", "State"]]


def write_export(directory, patients, is_relational):
    directory.mkdir(parents=True, exist_ok=False)
    pd.DataFrame([row for row, _ in patients]).to_excel(directory / "patients.xlsx", index=False)
    results = [result for _, results in patients for result in results]
    labs = pd.DataFrame(results, columns=["MRN", "Date", "Test", "Result"])
    if is_relational:
        labs = convert_to_database_layout(labs)
        LAB_ITEMS[["Item ID", "Label"]].to_csv(directory / "lab_items.csv", **CSV_OPTIONS)
    labs.to_csv(directory / "labs.csv", **CSV_OPTIONS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--relational", action="store_true", help="with codes, units and a dictionary table")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    patients = [simulate_patient(index + 1, rng) for index in range(PATIENT_COUNT + NEW_PATIENT_COUNT)]
    write_export(arguments.directory, patients[:PATIENT_COUNT], arguments.relational)
    write_export(arguments.directory / "new", patients[PATIENT_COUNT:], arguments.relational)
