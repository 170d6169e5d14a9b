"""The results of an evaluation, which are the input of its report."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ras.arrays import Array
from ras.config.environments import Env
from ras.metrics.policy_diagnostics import PolicyDiagnostics
from ras.metrics.result_source import ResultSourceReport
from ras.metrics.skill import SkillCheck


class ExampleTimeline(NamedTuple):
    """One patient's episode."""

    title: str
    cost: float
    times: Array  # [time]
    target_risk: Array  # [time]: the event's true or reference risk
    risk: Array  # [time]: the event's predicted risk
    visit_times: Array  # [visit]
    orders: Array  # [visit, test]


class PolicyDescription(NamedTuple):
    """The one policy that a report describes in detail. The last two tables are empty if simulated."""

    budget: float
    uses_patient_model: bool  # to answer orders, in at least one fold
    diagnostics: PolicyDiagnostics
    auroc_baselines: pd.DataFrame
    subgroup_alerts: pd.DataFrame


class CohortFacts(NamedTuple):
    """What the model card states about the data."""

    patient_count: int  # of the test patients, as are the other counts
    person_count: int
    unrecorded_count: int  # without a record after time 0
    event_count: int
    unscored_count: int  # censored, or with the event from the start, and so without weight in alert metrics
    event_end_time: float  # later events are not counted
    absent_variables: list[str]  # without any value
    exclusions: list[str] | None  # when the training data were read; None if they are not available


class MissRateGuarantee(NamedTuple):
    max_miss_rate: float
    event_count: int  # among the calibration patients


@dataclass(frozen=True)
class EvaluationResults:
    env: Env
    is_simulated: bool
    site: str | None
    fold_count: int  # of the folds whose test patients are pooled
    cohort: CohortFacts
    weight: float  # the lambda of every deficiency
    thresholds: tuple[float, ...]
    runs: pd.DataFrame  # a row per run, with its training settings
    skill_warnings: list[str]  # one for each run that does not beat the risk from time alone
    front: pd.DataFrame  # a row per run and policy
    bounds: pd.DataFrame  # per run, a row for testing nothing and one for testing everything
    # The remaining fields describe the first run.
    comparisons: pd.DataFrame  # a row per policy, baseline and metric
    test_usage: pd.DataFrame  # a row per policy and test
    result_source: ResultSourceReport | None  # the choice in training; None if simulated or of format 4
    skill: SkillCheck | None
    guarantee: MissRateGuarantee | None
    search_effort: int | None  # of the fixed schedules; None if they were switched off
    description: PolicyDescription
    examples: list[ExampleTimeline]  # of the described policy
    predictions: dict[str, pd.DataFrame]  # of the described policy; empty unless requested

    @property
    def median_threshold(self) -> float:
        """The threshold that figures and short tables show."""
        return get_median_threshold(self.thresholds)


def get_median_threshold(thresholds: tuple[float, ...]) -> float:
    """Return the middle one of `thresholds`, or the higher of the middle two."""
    return sorted(thresholds)[len(thresholds) // 2]
