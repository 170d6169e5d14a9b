"""`ras recommend`: its console output. Slow imports wait until the settings are valid."""

import sys
from collections.abc import Sequence

MAX_LISTED_PATIENT_COUNT = 5


def run_recommend(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_recommend_settings

    settings = compose_recommend_settings(overrides)

    from ras.metrics.alert_calibration import GUARANTEE_ASSUMPTIONS
    from ras.workflows.recommend import recommend

    policy, plan, invalid_rows, output_file, backup_file = recommend(settings)
    kind = (
        "the best fixed plan, which learning did not beat"
        if policy.point.level is None
        else "a learned policy"
    )
    selection = (
        "At the knee of its front" if settings.budget is None else f"For a budget of {settings.budget:g}"
    )
    print(f"{selection}, the run serves {kind}, at a mean cost of {policy.point.cost:.3g}.")
    if policy.alert_threshold is not None:
        print(
            f"Alerts: {plan['alert'].sum():,}, at a risk of {policy.alert_threshold:g} or more. That misses "
            f"at most a share of {settings.max_miss_rate:g} of the events, and alerted "
            f"{policy.false_alert_rate:.0%} of the calibration patients without one. {GUARANTEE_ASSUMPTIONS}"
        )
    if len(invalid_rows):
        print(f"No plan for {len(invalid_rows):,} of the patients, because of invalid data:", file=sys.stderr)
        for row in invalid_rows[:MAX_LISTED_PATIENT_COUNT].itertuples():
            print(f"  {row.patient}: {row.reason}", file=sys.stderr)
    if backup_file:
        print(f"The earlier plan may have been edited, so it is kept as {backup_file.absolute()}")
    print(
        f"{len(plan):,} patients, {plan['overdue'].sum():,} overdue. The plan is at {output_file.absolute()}"
    )
