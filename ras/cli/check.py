"""`ras check`: console output. Slow imports are deferred until the settings are valid."""

from collections.abc import Sequence


def run_check(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_check_settings

    settings = compose_check_settings(overrides)

    from ras.workflows.check import check_cohort

    for index, paragraph in enumerate(check_cohort(settings)):
        print("\n" * bool(index) + paragraph)
