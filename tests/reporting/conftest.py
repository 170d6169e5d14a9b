import numpy as np
import pandas as pd
import pytest
from builders import FAST_OVERRIDES

import ras

THRESHOLDS = "thresholds=[0.2,0.3,0.5]"
MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture(scope="session")
def stays():
    """400 stays with a time to death, censoring and discharge. Severity predicts death."""
    rng = np.random.default_rng(0)
    severity = rng.normal(size=400)
    latent_times = rng.exponential([25 * np.exp(-1.5 * severity), np.full(400, 30), np.full(400, 30)])
    table = pd.DataFrame(
        {
            "stay": np.arange(400),
            "subject": np.arange(400) // 2,
            "status": np.array(["died", "lost", "discharged"])[latent_times.argmin(axis=0)],
            "ended": latent_times.min(axis=0).round(3) + 0.0005,
            "severity": severity,
            "age": rng.integers(40, 90, 400),
        }
    )
    return table.set_index("stay")


@pytest.fixture(scope="session")
def report_directory(stays, tmp_path_factory):
    """The evaluation, with exported predictions, of a run on `stays` whose names contain markup.

    Its subdirectory `replay` holds an evaluation without the patient model.
    """
    visits = stays.reset_index().merge(pd.DataFrame({"day": range(8)}), how="cross").query("day < ended")
    noise = np.random.default_rng(1).normal(size=(2, len(visits)))
    cohort = ras.cohort(
        name=f"ward {MARKUP}",
        records={
            "table": visits.assign(
                marker=(visits["severity"] + 0.2 * noise[0]).where(visits["stay"] % 3 > 0),
                pulse=visits["severity"] + 2 * noise[1],
            ),
            "patient": "stay",
            "time": "day",
        },
        time_unit="days",
        horizon=8,
        wait={"min": 1, "max": 8},
        max_age=1,
        tests={f"marker {MARKUP}": {"price": 10, "variables": ["marker"]}},
        free=["age", "pulse"],
        outcome={
            "event": "status",
            "equals": "died",
            "time": "ended",
            "within": 4,
            "competing": ["discharged"],
        },
        person="subject",
        currency="EUR",
    )
    directory = tmp_path_factory.mktemp("censored")
    overrides = [
        "reference.updates=150",
        "predictor.updates=120",
        "policy.updates=10",
        "calibration.min_events=5",
    ]
    overrides += ["result_source=model", "patient_model.updates=10", "patient_model.draws=2"]
    run = ras.train(cohort, directory / "run", [*FAST_OVERRIDES, *overrides])
    ras.evaluate(
        run,
        cohort,
        [f"out={directory}", "predictions=true", THRESHOLDS, "effort=1", "max_miss_rate=0.4"],
    )
    ras.evaluate(
        run, cohort, [f"out={directory / 'replay'}", "result_source=replay", THRESHOLDS, "effort=null"]
    )
    return directory
