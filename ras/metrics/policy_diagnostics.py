"""Diagnostics of one policy: calibration, order timing, and performance by patient group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.censoring import EVENT
from ras.data.cohort import Cohort
from ras.metrics.contributions import TAIL_FRACTION
from ras.metrics.event_metrics import convert_to_scores, estimate_alert_metrics
from ras.metrics.event_outcomes import EventOutcomes
from ras.metrics.policy_metrics import EpisodeResults, MetricValue, average_scores, compute_event_auroc

RISK_BIN_EDGES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
RISK_GROUP_QUANTILES = {"lower half": 0.5, "next quarter": 0.75, "next 15%": 0.9, "highest tenth": 1.0}
MIN_GROUP_SIZE = 10  # statistics of fewer patients are unreliable, and could identify them


@dataclass(frozen=True)
class PolicyDiagnostics:
    calibration: pd.DataFrame  # a row per risk bin
    order_rates: pd.DataFrame  # [test, time]: the fraction of the patients in follow-up with an order
    test_usage: pd.DataFrame  # a row per test
    risk_groups: pd.DataFrame  # a row per quantile range of the mean target risk
    deficiency_tail: pd.DataFrame  # the tail of the deficiency, and the other patients
    subgroups: pd.DataFrame


def compute_diagnostics(
    episodes: EpisodeResults,
    cohort: Cohort,
    rules: Rules,
    subgroups: dict[str, Array],
    target_risk: Array,
    divergence_price: float,
) -> PolicyDiagnostics:
    """Compute the diagnostic tables of one policy.

    Args:
        episodes: The policy's episodes, with `risk` at `cohort.times`.
        cohort: The test patients.
        rules: The environment's tests and ticks.
        subgroups: A membership mask, shape [patient], per subgroup name.
        target_risk: The event's true or reference risk at `cohort.times`, shape [patient, time].
        divergence_price: Lambda * horizon.
    """
    is_event, is_labelled = cohort.labels == len(rules.classes) - 1, cohort.labelled
    last_label = np.arange(len(cohort)), (is_labelled * np.arange(is_labelled.shape[1])).argmax(axis=1)
    is_in_tail = _compute_quantile_ranks(episodes.compute_deficiency(divergence_price)) > 1 - TAIL_FRACTION
    patient_values = {
        "event rate": is_event[last_label] if cohort.censoring is None else cohort.censoring.kind == EVENT,
        f"follow-up ({rules.time_unit})": cohort.follow_up,
        "cost": episodes.cost,
        "visits with tests": episodes.test_visit_count,
        "divergence": episodes.divergence,
        "share in the worst tenth": is_in_tail,
    }

    def summarise_groups(groups: dict[str, Array]) -> pd.DataFrame:
        rows: list[dict[str, object]] = []
        for name, is_member in groups.items():
            metrics: dict[str, MetricValue] = dict.fromkeys([*patient_values, "last AUROC"], "too few")
            if is_member.sum() >= MIN_GROUP_SIZE:
                metrics |= {key: float(values[is_member].mean()) for key, values in patient_values.items()}
                is_scored = is_member & is_labelled[last_label]
                metrics["last AUROC"] = compute_event_auroc(
                    cohort.labels[last_label][is_scored], episodes.risk[last_label][is_scored]
                )
            rows.append({"group": name, "patients": int(is_member.sum()), **metrics})
        return pd.DataFrame(rows)

    mean_target_risk = np.average(target_risk, axis=1, weights=cohort.is_followed(cohort.times))
    risk_group = np.searchsorted(
        list(RISK_GROUP_QUANTILES.values()), _compute_quantile_ranks(mean_target_risk)
    )
    risk_groups = {name: risk_group == index for index, name in enumerate(RISK_GROUP_QUANTILES)}
    orders = add_start_orders(episodes.orders, rules)
    followed_counts = cohort.is_followed(rules.ticks).sum(axis=0).clip(min=1)
    return PolicyDiagnostics(
        calibration=compute_calibration_curve(
            episodes.risk[..., -1], is_event, cohort.weights, pd.factorize(cohort.persons)[0]
        ),
        order_rates=pd.DataFrame(orders.sum(axis=0).T / followed_counts, list(rules.tests), rules.ticks),
        test_usage=summarise_test_usage(episodes, rules).join(_summarise_unanswered(orders, cohort, rules)),
        # Selecting patients by risk or by error biases the AUROC, so these two tables omit it.
        risk_groups=summarise_groups(risk_groups).iloc[:, :-1],
        deficiency_tail=summarise_groups({"worst tenth": is_in_tail, "the others": ~is_in_tail}).iloc[:, :-2],
        subgroups=summarise_groups(subgroups),
    )


def compute_calibration_curve(
    risk: Array, is_event: Array, weights: Array, person_indices: Array
) -> pd.DataFrame:
    """Return the mean `risk`, the `observed` rate and its `standard_error` per risk bin.

    The standard error is clustered by `person_indices`, shape [patient]; the other arguments have shape
    [patient, time]. Bins with fewer than `MIN_GROUP_SIZE` patients are omitted.
    """
    bin_indices, rows = np.digitize(risk, RISK_BIN_EDGES), []
    for bin_index in range(len(RISK_BIN_EDGES) + 1):
        bin_weights = weights * (bin_indices == bin_index)
        patient_weights = bin_weights.sum(axis=1)
        if np.count_nonzero(patient_weights) >= MIN_GROUP_SIZE:
            observed_rate = np.average(is_event, weights=bin_weights)
            residuals = (is_event * bin_weights).sum(axis=1) - observed_rate * patient_weights
            standard_error = np.linalg.norm(np.bincount(person_indices, residuals)) / patient_weights.sum()
            rows.append((np.average(risk, weights=bin_weights), observed_rate, standard_error))
    return pd.DataFrame(rows, columns=["risk", "observed", "standard_error"], dtype=float)


def summarise_subgroup_alerts(
    cohort: Cohort,
    outcomes: EventOutcomes,
    event_risk: Array,
    threshold: float | Array,
    subgroups: dict[str, Array],
) -> pd.DataFrame:
    """Return the event count and the alert metrics, with limits, of all patients and of each subgroup.

    Args:
        cohort: The test patients.
        outcomes: Their events.
        event_risk: Shape [patient, time], at `cohort.times`.
        threshold: One probability, or one per patient.
        subgroups: A membership mask, shape [patient], per name. Those below `MIN_GROUP_SIZE` are omitted.
    """
    person_indices, rows = pd.factorize(cohort.persons)[0], []
    for name, is_member in {"all patients": np.ones(len(cohort), dtype=bool), **subgroups}.items():
        weight = outcomes.weight * is_member
        if np.count_nonzero(weight) >= MIN_GROUP_SIZE:
            estimates = estimate_alert_metrics(
                outcomes._replace(weight=weight), cohort.times, event_risk, threshold
            )
            metrics = average_scores(convert_to_scores(estimates, person_indices))
            rows.append({"group": name, "events": np.count_nonzero(weight * outcomes.has_event), **metrics})
    return pd.DataFrame(rows)


def summarise_test_usage(episodes: EpisodeResults, rules: Rules) -> pd.DataFrame:
    """Return a row per test with its orders and cost per patient, those at time 0 included."""
    order_counts = add_start_orders(episodes.orders, rules).sum(axis=1)
    return pd.DataFrame(
        {
            "test": list(rules.tests),
            "orders per patient": order_counts.mean(axis=0),
            "share of patients": (order_counts > 0).mean(axis=0),
            "cost per patient": order_counts.mean(axis=0) * rules.prices,
        }
    )


def add_start_orders(orders: Array, rules: Rules) -> Array:
    """Return a copy of `orders`, shape [patient, tick, test], with the `at_start` tests at tick 0."""
    orders = orders.copy()
    orders[:, 0] = rules.taken_at_start
    return orders


def _summarise_unanswered(orders: Array, cohort: Cohort, rules: Rules) -> pd.DataFrame:
    """Return a row per test with the fractions of its orders and values that replay leaves empty."""
    is_empty, rows = np.isnan(cohort.results(rules))[..., rules.priced_variable_columns], []
    for index, variable_mask in enumerate(rules.test_column_mask[:, rules.priced_variable_columns]):
        is_missing = is_empty[orders[..., index]][:, variable_mask]
        rows.append(
            (is_missing.all(axis=1).mean(), is_missing.mean()) if len(is_missing) else ("never ordered",) * 2
        )
    return pd.DataFrame(rows, columns=["share of orders unanswered", "share of values unanswered"])


def _compute_quantile_ranks(values: Array) -> Array:
    """Return ranks in (0, 1). Ties are broken by index, so that quantile groups keep their sizes."""
    ranks: Array = (values.argsort(kind="stable").argsort() + 0.5) / len(values)
    return ranks
