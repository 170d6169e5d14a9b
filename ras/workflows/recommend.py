"""`ras recommend`: from new patients' records to a plan."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ras.config.paths import expand_user_path
from ras.config.recommend import RecommendSettings
from ras.errors import InputError
from ras.ingest.inference_records import read_inference_records
from ras.reporting.spreadsheets import require_replaceable_sheet, write_sheet_with_backup
from ras.serving.deployed_policy import DeployedPolicy
from ras.serving.input_checks import ValueChecks
from ras.serving.visit_plan import COLUMNS, INVALID_DATA_NOTE, OPTIONAL_COLUMNS, build_visit_plan
from ras.storage.run_files import open_run


class Recommendation(NamedTuple):
    policy: DeployedPolicy
    plan: pd.DataFrame
    invalid_rows: pd.DataFrame  # of `plan`: the patients who get no plan because of their data
    output_file: Path
    backup_file: Path | None  # of an earlier plan that was edited


def recommend(settings: RecommendSettings) -> Recommendation:
    """Plan each patient's next visit, and write the plan to `settings.out`.

    Raises:
        InputError: The run, the records or `out` are unusable, or every patient has invalid data.
    """
    if settings.run is None or not settings.records:
        raise InputError("name a run and the patients' records: run=DIR records=FILE")
    output_file = expand_user_path(settings.out)
    require_replaceable_sheet(output_file, "plan", COLUMNS, optional_columns=OPTIONAL_COLUMNS)
    run = open_run(settings.run)
    policy = DeployedPolicy(
        run, settings.budget, settings.max_miss_rate, settings.require_skill, screens_values=False
    )
    records = read_inference_records(policy.rules, settings.records)
    records.report.print_exclusions()
    plan = build_visit_plan(policy, ValueChecks(run), records, settings.now)
    invalid_rows = plan[plan["note"] == INVALID_DATA_NOTE]
    if len(invalid_rows) == len(plan):
        raise InputError(f"every patient has invalid data, such as {plan['patient'][0]}: {plan['reason'][0]}")
    backup_file = write_sheet_with_backup(plan, output_file, "plan")
    return Recommendation(policy, plan, invalid_rows, output_file, backup_file)
