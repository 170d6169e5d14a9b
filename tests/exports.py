"""Builders of synthetic hospital exports and their cohort definitions."""

import numpy as np
import pandas as pd
import yaml

import ras
from ras.config.compose import compose_train_settings
from ras.ingest.cohort_reader import read_cohort

RULES = {
    "time_unit": "days",
    "horizon": 100,
    "wait": {"min": 10, "max": 40},
    "max_age": 15,
    "visit_fee": 1,
    "tests": {
        "liver": {"price": 4, "variables": ["bili", "alk.phos"]},
        "scan": {"price": 20, "variables": ["scan"]},
    },
    "free": ["sex"],
    "outcome": {"column": "died", "per": "patient"},
}
WIDE = {"path": "visits.csv", "patient": "id", "time": "day"}
LONG = WIDE | {"variable": "name", "value": "value"}


def write_definition(directory, file="cohort.yaml", **keys):
    """Writes the YAML file, and returns the overrides that choose it."""
    (directory / file).write_text(yaml.safe_dump(RULES | {"records": WIDE} | keys, sort_keys=False))
    return ["env=records", f"env.file={directory / file}"]


def read_export(directory, text=None, **keys):
    """With `text` as visits.csv."""
    if text is not None:
        (directory / "visits.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_cohort(compose_train_settings(write_definition(directory, **keys)).env, 0, {})


def read_frames(**keys):
    """Read a cohort whose layouts hold DataFrames."""
    cohort = ras.cohort(**RULES | keys)
    return read_cohort(compose_train_settings([], cohort.values).env, 0, cohort.supplied)


def get_rows(ingested, variable):
    """(id, time, value) of a numeric variable."""
    subset = ingested.cohort.records.where(
        ingested.cohort.records.column == ingested.env.columns.index(variable)
    )
    return list(
        zip(
            ingested.cohort.ids[subset.patient].tolist(),
            subset.time.tolist(),
            subset.value.tolist(),
            strict=True,
        )
    )


def assert_same_cohort(one, other):
    np.testing.assert_equal(vars(one.cohort.records), vars(other.cohort.records))
    for name in ("ids", "follow_up", "labels"):
        np.testing.assert_array_equal(getattr(one.cohort, name), getattr(other.cohort, name))


def create_visits(patients=80, seed=0):
    """A wide table. Bilirubin predicts death, and the scan is uninformative."""
    rng, table = np.random.default_rng(seed), []
    for patient in range(1, patients + 1):
        died, admitted = int(patient % 3 == 0), pd.Timestamp("2020-01-13") + pd.Timedelta(days=patient)
        for day in [0, *np.sort(rng.choice(np.arange(1, 100), 5, replace=False))]:
            table.append(
                {
                    "id": patient,
                    "day": day,
                    "admitted": admitted,
                    "date": admitted + pd.Timedelta(days=day),
                    "sex": "FM"[patient % 2],
                    "bili": round(rng.lognormal(1.5 * died, 0.3), 1),
                    "alk.phos": rng.integers(800, 2500),
                    "scan": rng.choice(["clear", "shadow", None]),
                    "died": died,
                }
            )
    return pd.DataFrame(table)


def melt_visits(wide):
    keys = [name for name in wide if name not in ("sex", "bili", "alk.phos", "scan")]
    return wide.melt(keys, var_name="name").dropna()
