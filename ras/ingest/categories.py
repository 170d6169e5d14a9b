"""Infers the categories of text variables, without letting one patient's free text into a run."""

import re
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.config.names import NO, YES, normalise_category
from ras.errors import InputError
from ras.ingest.joined_tables import JoinedTables
from ras.ingest.observations import Selection
from ras.tables.numbers import WITH_UNIT_PATTERN

MAX_CATEGORY_COUNT = 30  # more distinct texts are free text or ids
MIN_PERSON_COUNT = 3  # a text that fewer persons share could identify them
MAX_TRIAL_PERSON_COUNT = 15  # a cohort this small is a format trial, in which single words count regardless
SPREADSHEET_ERROR_PATTERN = r"#[A-Z/0_]+[!?]"


def infer_categories(tables: JoinedTables, is_development: Array) -> RecordedEnv:
    """Return the environment with the categories of each variable that holds no number.

    Args:
        is_development: Whether each patient trains or validates, shape [patient]. Only those count.

    Raises:
        InputError: Such a variable holds numbers with units, free text or spreadsheet errors.
    """
    env, inferred = tables.env, {}
    person_index = pd.factorize(tables.persons)[0]
    is_trial = len(np.unique(person_index[is_development])) <= MAX_TRIAL_PERSON_COUNT
    for name in (name for name in env.variables if name not in env.categories):
        selection = tables.find_values(name)
        if all(np.isfinite(view.parsed_numbers.value).all() for _, view in selection):
            continue
        selection = [(part, view.filter(is_development[part.patient[view.rows]])) for part, view in selection]
        if any(np.isfinite(view.parsed_numbers.value).any() for _, view in selection):
            continue
        if texts := [(part, view) for part, view in selection if len(view)]:
            inferred[name] = _select_categories(name, texts, person_index, is_trial)
    return replace(env, categories=env.categories | inferred, inferred=(*env.inferred, *inferred))


def _select_categories(
    name: str, selection: Selection, person_index: Array, is_trial: bool
) -> tuple[str, ...]:
    def create_error(reason: str) -> InputError:
        cell = selection[0][1].format_cell()
        return InputError(f"{cell} {reason}; {name} must hold plain numbers, or be listed under `categories`")

    pairs = []
    for part, view in selection:
        view.reject(
            view.data.texts.str.fullmatch(SPREADSHEET_ERROR_PATTERN),
            "is a spreadsheet error; correct it, or list it under `missing`",
        )
        column = view.data.encode()
        codes = pd.DataFrame(
            {"code": column.codes, "person": person_index[part.patient[view.rows]]}
        ).drop_duplicates()
        pairs.append(codes.assign(text=column.texts.to_numpy()[codes["code"]]))
    usage = pd.concat(pairs)
    keys = {text: normalise_category(text) for text in usage["text"].unique()}
    if all(re.fullmatch(WITH_UNIT_PATTERN, text) for text in keys):
        raise create_error("looks like a number with a unit")
    if (text_count := len(set(keys.values()))) > MAX_CATEGORY_COUNT:
        raise create_error(f"is one of {text_count:,} texts")
    groups = usage.groupby(usage["text"].map(keys).to_numpy())
    categories = tuple(
        min(normalize("NFC", text) for text in group["text"].unique())
        for key, group in groups
        if group["person"].nunique() >= MIN_PERSON_COUNT
        or len(str(key)) == 1
        or str(key) in (*YES, *NO)
        or (is_trial and str(key).isalpha())
    )
    if not categories:
        raise create_error(f"is free text, since no text is shared by {MIN_PERSON_COUNT} persons")
    return categories
