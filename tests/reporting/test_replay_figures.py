import pandas as pd
import pytest

import ras


def test_replay_columns_equal_an_evaluation_with_replay(report_directory):
    deployed, replayed = (pd.read_csv(report_directory / name / "front.csv") for name in (".", "replay"))
    for name in ("cost", "unanswered", "auprc", "sensitivity_0.3"):
        assert deployed[f"replay_{name}"].tolist() == replayed[name].tolist()
    assert deployed["unanswered"].max() == 0 < replayed["unanswered"].max()
    assert not deployed["auprc"].equals(replayed["auprc"])
    assert not replayed.columns.str.startswith("replay_").any()


def test_report_states_the_source_and_the_quality_of_the_patient_model(report_directory):
    deployed, replayed = (
        (report_directory / name / "report.html").read_text(encoding="utf-8") for name in (".", "replay")
    )
    assert "This evaluation uses the patient model" in deployed
    assert "This evaluation replays the records" in replayed
    assert ("estimate deployment" in deployed, "estimate deployment" in replayed) == (True, False)
    assert "<th>carry-forward error</th>" in deployed


def test_model_source_without_a_patient_model_is_rejected(recorded_run, tmp_path):
    with pytest.raises(ras.InputError, match="has no patient model"):
        ras.evaluate(recorded_run, overrides=[f"out={tmp_path}", "result_source=model"])
