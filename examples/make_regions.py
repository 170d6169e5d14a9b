"""Write a synthetic imaging cohort for `ras explore`: python examples/make_regions.py OUTPUT_DIRECTORY

It has the published size: 136 subjects, some with several visits, and 1,788 features in 42 regions.
Only Right-R07 differs between the groups.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SUBJECT_COUNT, FEATURE_COUNT = 136, 1788
REGIONS = [f"{side}-R{index:02}" for index in range(21) for side in ("Left", "Right")]
INFORMATIVE_FEATURES = [f"Right-R07_m{index:02}" for index in range(5)]


def make_cohort(seed=0):
    """Return the subjects table and the wide features table, each with one row per visit."""
    rng = np.random.default_rng(seed)
    baseline_visits = pd.DataFrame(
        {
            "id": [f"S{index:03}" for index in range(SUBJECT_COUNT)],
            "class": ["PD", "HC"] * (SUBJECT_COUNT // 2),
            "age": rng.normal(63, 8, SUBJECT_COUNT).round(1),
            "sex": rng.choice(["F", "M"], SUBJECT_COUNT),
        }
    )
    subject_index = np.repeat(
        np.arange(SUBJECT_COUNT), rng.choice([1, 2, 3], SUBJECT_COUNT, p=[0.7, 0.2, 0.1])
    )
    subjects = baseline_visits.iloc[subject_index].reset_index(drop=True)
    subjects["visit"] = subjects.groupby("id").cumcount() + 1
    subjects["age"] = (subjects["age"] + subjects["visit"] - 1).round(1)

    feature_names = [f"{region}_m{index:02}" for index in range(43) for region in REGIONS][:FEATURE_COUNT]
    subject_effects = rng.normal(size=(SUBJECT_COUNT, FEATURE_COUNT))[
        subject_index
    ]  # shared by a subject's visits
    features = pd.DataFrame(
        subject_effects + rng.normal(0, 0.3, subject_effects.shape), columns=feature_names
    )
    features.loc[subjects["class"] == "PD", INFORMATIVE_FEATURES] += 0.8
    return subjects, pd.concat([subjects[["id", "visit"]], features.round(4)], axis=1)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, table in zip(("subjects", "features"), make_cohort(), strict=True):
        table.to_csv(output_directory / f"{name}.csv", index=False, mode="x")
