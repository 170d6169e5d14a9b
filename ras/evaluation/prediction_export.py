"""Per-patient tables of one policy, from which its event metrics can be recomputed."""

import numpy as np
import pandas as pd

from ras.evaluation.pooled_evaluator import PooledEvaluator
from ras.metrics.policy_diagnostics import add_start_orders
from ras.metrics.policy_metrics import EpisodeResults

ENDING_NAMES = ("censored", "event", "competing")  # indexed by `Cohort.ending_kind`


def build_prediction_tables(evaluator: PooledEvaluator, episodes: EpisodeResults) -> dict[str, pd.DataFrame]:
    """Return the tables `risks`, `orders` and `patients`, whose columns docs/evaluation.md describes."""
    cohort, rules, outcomes = evaluator.cohort, evaluator.rules, evaluator.outcomes
    is_followed = cohort.is_followed(cohort.times)
    patient_indices, time_indices = np.nonzero(is_followed)
    is_event = cohort.labels == len(rules.classes) - 1
    risks = {
        "patient": cohort.ids[patient_indices],
        "time": rules.round_times(cohort.times)[time_indices],
        "risk": evaluator.select_label_times(episodes.risk)[..., -1][is_followed],
        "target_risk": evaluator.select_label_times(evaluator.target_risk)[..., -1][is_followed],
        "label": pd.Series(is_event[is_followed], dtype="Int8").where(cohort.labelled[is_followed]),
        "weight": cohort.weights[is_followed],
    }
    patient_indices, ticks, test_indices = np.nonzero(add_start_orders(episodes.orders, rules))
    orders = {
        "patient": cohort.ids[patient_indices],
        "time": rules.round_times(rules.ticks)[ticks],
        "test": np.array(list(rules.tests))[test_indices],
    }
    patients = {
        "patient": cohort.ids,
        "person": cohort.persons,
        "cost": episodes.cost,
        "follow_up": cohort.follow_up,
    }
    if not cohort.simulated:
        patients |= {
            "event": outcomes.has_event.astype(int),
            "event_time": outcomes.event_time,
            "weight": outcomes.weight,
        }
    if (censoring := cohort.censoring) is not None:
        patients |= {"ending": np.array(ENDING_NAMES)[censoring.kind], "ending_time": censoring.time}
    return {"risks": pd.DataFrame(risks), "orders": pd.DataFrame(orders), "patients": pd.DataFrame(patients)}
