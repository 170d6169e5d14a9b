"""Cohort selection: the age filter, and matching of patients to controls by age and sex."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from ras.arrays import Array
from ras.config.explore import ExploreSettings
from ras.errors import InputError
from ras.explore.metadata import UNKNOWN_SEX
from ras.memory import require_memory
from ras.metrics.statistics import SIGNIFICANCE_LEVEL

BYTES_PER_CANDIDATE_PAIR = 24  # three float64 matrices of shape [case, control]


@dataclass(frozen=True)
class SelectedCohort:
    """The visits that enter the analysis.

    Attributes:
        visits: A subset of the rows of `Study.visits`, with their original index.
        demographics: Size, age and sex of each group, before and after selection.
        balance_summary: Results of the age and sex tests, and of the matching, as text.
    """

    visits: pd.DataFrame
    demographics: pd.DataFrame
    balance_summary: str

    @cached_property
    def subject_index(self) -> Array:
        """Index of each visit's subject, shape [visit]."""
        return pd.factorize(self.visits["subject"])[0]

    @cached_property
    def is_case(self) -> Array:
        """Whether each subject is a patient, shape [subject]."""
        return self.visits.drop_duplicates("subject")["is_case"].to_numpy()

    def split_subject_means(self, values: pd.DataFrame) -> dict[bool, pd.DataFrame]:
        """Average each subject's visits, and split the subjects by group.

        Args:
            values: Shape [visit, column].

        Returns:
            The patients' means under True, then the controls' under False, each of shape [subject, column].
        """
        # Round to float32: round-off in a mean of equal values would break ties by visit count,
        # which can differ between the groups.
        means = values.groupby(self.subject_index).mean().astype(np.float32).astype(float)
        return {is_case: means[self.is_case == is_case] for is_case in (True, False)}


def average_by_subject(values: Array, subject_index: Array) -> Array:
    """Average each subject's visits.

    Args:
        values: Shape [..., visit].
        subject_index: Non-decreasing index of each visit's subject, shape [visit].

    Returns:
        Shape [..., subject].
    """
    first_visits = np.flatnonzero(np.diff(subject_index, prepend=-1))
    # Averaging offsets from the first visit keeps equal values exactly tied.
    baseline = values[..., first_visits]
    offset_sums = np.add.reduceat(values - baseline[..., subject_index], first_visits, axis=-1)
    means: Array = baseline + offset_sums / np.bincount(subject_index)
    return means


def select_cohort(visits: pd.DataFrame, settings: ExploreSettings) -> SelectedCohort:
    """Filter the visits by age, and match the groups if `settings.balance` or a group difference requires it.

    Args:
        visits: One row per visit, with the columns of `Study.visits`.
        settings: Supplies `min_age`, `max_age`, `balance`, `caliper`, `folds` and `seed`.

    Raises:
        InputError: An age range is set but no visit has an age, or a group is left with fewer subjects
            than `settings.folds`.
    """
    selected = _filter_by_age(visits, settings)
    _require_group_sizes(
        selected, settings, "in the age range" if len(selected) < len(visits) else "in total"
    )

    subjects = _aggregate_subjects(selected)
    p_values = _test_group_differences(subjects)
    summary = _format_p_values(p_values)
    groups_differ = min(p_values.values(), default=1) < SIGNIFICANCE_LEVEL
    if settings.balance or (settings.balance is None and groups_differ):
        matched = _match_subjects(subjects, settings.caliper, np.random.default_rng(settings.seed))
        selected = selected[selected["subject"].isin(matched)]
        _require_group_sizes(selected, settings, "after matching, which balance=false disables")
        matched_p_values = _test_group_differences(_aggregate_subjects(selected))
        summary += (
            f" Matching excluded {len(subjects) - len(matched):,} subjects; balance=false keeps them."
            f" After matching: {_format_p_values(matched_p_values)}"
        )
    demographics = {"before": _summarise_demographics(visits), "after": _summarise_demographics(selected)}
    return SelectedCohort(selected, pd.concat(demographics, names=["cohort"]).reset_index(), summary)


def _filter_by_age(visits: pd.DataFrame, settings: ExploreSettings) -> pd.DataFrame:
    if settings.min_age is None and settings.max_age is None:
        return visits
    if visits["age"].isna().all():
        raise InputError("min_age and max_age require an age column; set age=COLUMN")
    min_age = -np.inf if settings.min_age is None else settings.min_age
    max_age = np.inf if settings.max_age is None else settings.max_age
    return visits[visits["age"].between(min_age, max_age)]


def _aggregate_subjects(visits: pd.DataFrame) -> pd.DataFrame:
    return visits.groupby("subject", sort=False).agg(
        is_case=("is_case", "first"),
        group=("group", "first"),
        sex=("sex", "first"),
        age=("age", "mean"),
        visit_count=("age", "size"),
    )


def _require_group_sizes(visits: pd.DataFrame, settings: ExploreSettings, stage: str) -> None:
    control_count, case_count = np.bincount(_aggregate_subjects(visits)["is_case"].to_numpy(int), minlength=2)
    if min(control_count, case_count) < settings.folds:
        raise InputError(
            f"folds={settings.folds} requires at least {settings.folds} subjects in each group; "
            f"there are {case_count} patients and {control_count} controls {stage}"
        )


def _test_group_differences(subjects: pd.DataFrame) -> dict[str, float]:
    """Return the p-values for age (Mann-Whitney U) and sex (chi-squared), where both groups have data."""
    p_values = {}
    ages_by_group = [ages.dropna() for _, ages in subjects.groupby("is_case")["age"]]
    if all(map(len, ages_by_group)):
        p_values["age"] = scipy.stats.mannwhitneyu(*ages_by_group).pvalue
    sex_counts = pd.crosstab(subjects["sex"], subjects["is_case"]).drop(UNKNOWN_SEX, errors="ignore")
    if sex_counts.sum().all():
        p_values["sex"] = scipy.stats.chi2_contingency(sex_counts).pvalue
    return p_values


def _format_p_values(p_values: dict[str, float]) -> str:
    clauses = []
    for covariate in ("age", "sex"):
        if (p_value := p_values.get(covariate)) is None:
            clauses.append(f"{covariate} cannot be compared")
        else:
            conclusion = "differs" if p_value < SIGNIFICANCE_LEVEL else "shows no difference"
            clauses.append(f"{covariate} {conclusion} (p = {p_value:.2g})")
    return "; ".join(clauses).capitalize() + "."


def _match_subjects(subjects: pd.DataFrame, caliper: float, rng: np.random.Generator) -> list[str]:
    """Return the subjects of an optimal 1:1 matching, exact on sex and within `caliper` SDs on age.

    A subject of unknown age is matched only to another of unknown age.
    """
    ages = subjects["age"].fillna(subjects["age"].median()).fillna(0)
    # The IQR gives a robust SD, so that one mistyped age does not widen the caliper.
    age_sd = min(scipy.stats.iqr(ages, scale="normal") or np.inf, ages.std())
    max_age_difference = caliper * age_sd if age_sd > 0 else 1
    shuffled = subjects.iloc[rng.permutation(len(subjects))]  # breaks ties at random
    matched = []
    for _, stratum in shuffled.groupby(["sex", shuffled["age"].isna()]):
        case_ages = stratum["age"][stratum["is_case"]].fillna(0)
        control_ages = stratum["age"][~stratum["is_case"]].fillna(0)
        pair_count = len(case_ages) * len(control_ages)
        require_memory(BYTES_PER_CANDIDATE_PAIR * pair_count, "Matching", "set balance=false")
        distances = np.subtract.outer(case_ages.to_numpy(), control_ages.to_numpy()) / max_age_difference
        similarity = (1 - distances**2).clip(min=0)
        case_indices, control_indices = scipy.optimize.linear_sum_assignment(similarity, maximize=True)
        within_caliper = similarity[case_indices, control_indices] > 0
        matched += [
            *case_ages.index[case_indices[within_caliper]],
            *control_ages.index[control_indices[within_caliper]],
        ]
    return matched


def _summarise_demographics(visits: pd.DataFrame) -> pd.DataFrame:
    subjects = _aggregate_subjects(visits).sort_values("is_case", ascending=False)
    table = subjects.groupby("group", sort=False).agg(
        subjects=("visit_count", "size"),
        visits=("visit_count", "sum"),
        age=("age", "mean"),
        age_sd=("age", "std"),
        youngest=("age", "min"),
        oldest=("age", "max"),
    )
    sex_counts = pd.crosstab(subjects["group"], subjects["sex"])
    sex_text = sex_counts.apply(lambda row: ", ".join(f"{count} {sex}" for sex, count in row.items()), axis=1)
    return table.assign(sex=sex_text).dropna(axis=1, how="all")
