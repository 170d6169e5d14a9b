"""Small synthetic tables for the tests of `ras labels`."""

import numpy as np
import pandas as pd

from ras.config.compose import compose_next_settings
from ras.labels.dataset import read_dataset

WORDS_BY_CLASS = {
    "heart": ["cardiac", "infarct", "angina", "stent", "valve"],
    "liver": ["hepatic", "jaundice", "bile", "cirrhosis", "ascites"],
}
COMMON_WORDS = ["patient", "admitted", "stable", "review", "ward", "today"]


def make_notes(case_count=120, seed=0):
    """Return a table with the columns case, label and text, in which the text determines the label."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(WORDS_BY_CLASS), case_count)
    texts = [
        " ".join([*rng.choice(WORDS_BY_CLASS[label], 3), *rng.choice(COMMON_WORDS, 4)]) for label in labels
    ]
    return pd.DataFrame(
        {"case": [f"n{index:03}" for index in range(case_count)], "label": labels, "text": texts}
    )


def make_reader_panel(case_count=200, signal=1.0, seed=0):
    """Return features, and four readers' ratings from 1 to 3. With `signal=0` the features are pure noise."""
    rng = np.random.default_rng(seed)
    severity, ids = rng.normal(size=case_count), [f"c{index:03}" for index in range(case_count)]
    values = rng.normal(size=(case_count, 4)) + np.outer(severity, [2 * signal, 0, 0, 0])
    ratings = 1 + np.digitize(severity[:, None] + 0.8 * rng.normal(size=(case_count, 4)), [-0.5, 0.5])
    features = pd.DataFrame(values.round(4), pd.Index(ids, name="case"), list("abcd")).reset_index()
    return features, pd.DataFrame({"case": np.repeat(ids, 4), "label": ratings.ravel()})


def load_dataset(features, labels=None, **overrides):
    """Call `read_dataset` with the default settings and `overrides`."""
    return read_dataset(features, labels, compose_next_settings(keys=overrides))
