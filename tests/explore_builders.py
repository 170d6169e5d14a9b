"""Builders of synthetic inputs for the `ras explore` tests."""

import nibabel
import numpy as np
import pandas as pd

FAST_SETTINGS = {"repeats": 1, "trees": 10, "folds": 3, "top": 3, "jobs": 1}
TRACTS = ("Left Arc", "Right Arc", "Stem")


def make_subjects(subject_count=24):
    """Return a subjects table. Odd rows are patients, and both groups have the same ages and sexes."""
    indices = np.arange(subject_count)
    return pd.DataFrame(
        {
            "id": [f"s{index:02}" for index in indices],
            "class": np.where(indices % 2, "ill", "well"),
            "age": 40 + indices // 2 * 3,
            "sex": np.where(indices // 2 % 2, "F", "M"),
        }
    )


def make_profiles(subjects, visit_count=1, node_count=4, tracts=TRACTS):
    """Return features in AFQ's layout. Patients have a lower fa in the first half of the last tract."""
    index = pd.MultiIndex.from_product(
        [subjects["id"], range(1, visit_count + 1), tracts, range(node_count)],
        names=["id", "visit", "tractID", "nodeID"],
    )
    table = index.to_frame(index=False)
    table[["fa", "md"]] = np.random.default_rng(0).normal([0.5, 0.8], 0.03, (len(table), 2)).round(4)
    is_case = table["id"].isin(subjects["id"][subjects["class"] == "ill"])
    table.loc[is_case & (table["tractID"] == tracts[-1]) & (table["nodeID"] < node_count / 2), "fa"] -= 0.125
    return table if visit_count > 1 else table.drop(columns="visit")


def write_bundle(path, streamlines):
    path.parent.mkdir(parents=True, exist_ok=True)
    tractogram = nibabel.streamlines.Tractogram(np.array(streamlines, float), affine_to_rasmm=np.eye(4))
    nibabel.streamlines.save(tractogram, path)
