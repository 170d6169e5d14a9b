"""The event metrics of front.csv, recomputed from the exported predictions with scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

END_TIME = 8 + 4  # the horizon plus the prediction window


@pytest.fixture(scope="module")
def knee(report_directory):
    return pd.read_csv(report_directory / "front.csv").query("knee").iloc[0]


@pytest.fixture(scope="module")
def risks(report_directory):
    return pd.read_csv(report_directory / "predictions/risks.csv")


@pytest.fixture(scope="module")
def patients(report_directory):
    return pd.read_csv(report_directory / "predictions/patients.csv", index_col="patient")


def test_discrimination_and_calibration_equal_scikit_learn(knee, risks):
    rows = risks.dropna(subset="label")
    arguments = {"y_true": rows["label"], "sample_weight": rows["weight"]}
    expected = {
        "auroc": metrics.roc_auc_score(y_score=rows["risk"], **arguments),
        "auprc": metrics.average_precision_score(y_score=rows["risk"], **arguments),
        "brier": metrics.brier_score_loss(y_proba=rows["risk"], **arguments),
        "expected_over_observed": rows["risk"].dot(rows["weight"]) / rows["label"].dot(rows["weight"]),
    }
    assert knee[list(expected)].to_dict() == pytest.approx(expected, rel=1e-5)
    assert rows["weight"].max() > 1.05


@pytest.mark.parametrize("suffix", ["0.2", "0.3", "at_alert"])
def test_alert_metrics_equal_scikit_learn_with_kaplan_meier_weights(knee, risks, patients, stays, suffix):
    threshold = knee["alert_threshold"] if suffix == "at_alert" else float(suffix)
    source = stays.loc[patients.index]
    is_censored = source["status"].eq("lost")
    uncensored = stats.ecdf(stats.CensoredData.right_censored(source["ended"], ~is_censored)).sf
    is_known = ~is_censored | (source["ended"] > END_TIME)
    weights = is_known / uncensored.evaluate(source["ended"].clip(upper=END_TIME).to_numpy())
    has_event = source["status"].eq("died") & (source["ended"] <= END_TIME)
    alert_times = risks[risks["risk"] >= threshold].groupby("patient")["time"].min().reindex(source.index)
    is_alerted = alert_times.notna()

    matrix = metrics.confusion_matrix(has_event, is_alerted, sample_weight=weights, normalize="all")
    (_, false_alerts), (_, true_alerts) = matrix
    is_detected = has_event & is_alerted
    expected = {
        "sensitivity": metrics.recall_score(has_event, is_alerted, sample_weight=weights),
        "ppv": metrics.precision_score(has_event, is_alerted, sample_weight=weights),
        "false_alerts_per_100": 100 * false_alerts,
        "lead_time": np.average((source["ended"] - alert_times)[is_detected], weights=weights[is_detected]),
        "net_benefit": true_alerts - false_alerts * threshold / (1 - threshold),
    }
    assert {name: knee[f"{name}_{suffix}"] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert patients["weight"].tolist() == pytest.approx(weights.tolist())
    assert patients["person"].nunique() == source["subject"].nunique() < len(source)
    assert 0 < expected["ppv"] < 1


def test_subgroup_sensitivities_are_at_the_calibrated_threshold(report_directory, knee):
    page = (report_directory / "report.html").read_text(encoding="utf-8")
    table = page.partition('id="subgroup-alerts"')[2].partition("</table>")[0]
    assert (
        f"<td>{knee['sensitivity_at_alert']:.1%}<small>" in table.partition("all patients")[2].split("\n")[0]
    )
    assert "age: over" in table


def test_exported_orders_add_up_to_each_patients_cost(report_directory, knee, patients):
    order_counts = pd.read_csv(report_directory / "predictions/orders.csv")["patient"].value_counts()
    assert patients["cost"].eq(10 * order_counts.reindex(patients.index, fill_value=0)).all()
    assert patients["cost"].mean() == pytest.approx(knee["cost"], rel=1e-5)
    assert knee["cost"] > 0


def test_comparisons_are_differences_from_the_bounds_and_intervals_enclose_the_estimates(report_directory):
    front, bounds, comparisons = (
        pd.read_csv(report_directory / f"{name}.csv") for name in ("front", "bounds", "comparisons")
    )
    assert set(comparisons["baseline"]) == {"best fixed schedule", "testing nothing", "recorded care"}
    differences = comparisons.query("baseline == 'testing nothing' and measure == 'auprc'")["difference"]
    expected = front["auprc"] - bounds["auprc"][0]
    assert differences.astype(float).tolist() == pytest.approx(expected.tolist(), abs=2e-6)
    for name in ("auroc", "auprc", "brier", "sensitivity_0.2", "ppv_0.2"):
        assert front[name].between(front[f"{name}_low"], front[f"{name}_high"]).all()
        assert front[[f"{name}_low", f"{name}_high"]].stack().between(0, 1).all()
