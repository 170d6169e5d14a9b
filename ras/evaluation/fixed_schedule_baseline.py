"""The best fixed schedule at each budget of a run, tuned without the test patients."""

from dataclasses import replace

from ras.baselines.local_search import Candidate
from ras.baselines.open_loop import describe_plan
from ras.baselines.tuner import BaselineTuner
from ras.data.cohort import subsample_cohort
from ras.data.splits import DevelopmentSplit
from ras.storage.run import Run
from ras.training.context import restore_training_context

# These bound the time of the search, whatever the cohort's size.
MAX_TRAINING_PATIENTS = 2048
MAX_VALIDATION_PATIENTS = 1024


def tune_fixed_schedules(run: Run, split: DevelopmentSplit, effort: int) -> list[Candidate]:
    """Search fixed schedules for the run's predictor, and return them by ascending validation budget.

    Args:
        run: Its budgets are the targets of the search.
        split: The run's training and validation patients.
        effort: The number of generations, as in `ras benchmark`.
    """
    sample = DevelopmentSplit(
        subsample_cohort(split.training, MAX_TRAINING_PATIENTS),
        subsample_cohort(split.validation, MAX_VALIDATION_PATIENTS),
    )
    settings = replace(run.settings, patient_model=replace(run.settings.patient_model, draws=1))
    context = restore_training_context(sample, settings, run.models)
    budgets = [point.budget for point in run.front.points]
    return BaselineTuner(context, settings, budgets, effort).tune_fixed_plans()


def select_fixed_schedule(run: Run, schedules: list[Candidate], budget: float) -> Candidate:
    """Return the one of `schedules` whose budget is nearest to `budget`.

    Schedules have few distinct costs, so requiring one within `budget` would favour the run. If the run
    itself serves a fixed plan at `budget`, that is returned: it comes from a longer search.
    """
    point = run.front.select_nearest_point(budget)
    if point.plan is not None:
        return Candidate(
            point.budget, describe_plan(run.settings.env, point.plan), run.get_point_policy(point)
        )
    return min(schedules, key=lambda schedule: abs(schedule.budget - budget))
