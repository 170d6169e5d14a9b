"""Tuning each baseline for one run's predictor."""

from collections.abc import Sequence
from functools import cached_property

from ras.baselines.greedy_value import build_greedy_space
from ras.baselines.local_search import Candidate, LocalSearch, select_candidates
from ras.baselines.open_loop import build_plan_space, build_random_visit_space, build_regular_space
from ras.baselines.replayed_schedules import make_recorded_care_policy
from ras.baselines.risk_threshold import build_threshold_space
from ras.config.train import TrainSettings
from ras.data.cohort import Cohort
from ras.metrics.pareto_front import select_efficient
from ras.policies.fixed_schedules import EMPTY_PLAN, Plan, RegularSchedule, make_plan_policies
from ras.policies.policy import PolicySet
from ras.rollouts.outcomes import evaluate_policies
from ras.torch_state import use_seed
from ras.training.context import TrainingContext
from ras.training.cvar_objective import CVaRObjective


class BaselineTuner:
    """Each `tune_*` method returns a validation front, cheapest first.

    The order of calls changes no result.
    """

    def __init__(
        self, context: TrainingContext, settings: TrainSettings, budgets: Sequence[float], effort: int
    ) -> None:
        """The searches focus on `budgets`, and take a number of generations in proportion to `effort`."""
        self._context, self._settings, self._rules = context, settings, settings.env
        self._budgets, self._effort = budgets, effort
        self._objective = CVaRObjective(settings.alpha, settings.mix)

    def get_never_test(self) -> list[Candidate]:
        policy = make_plan_policies([EMPTY_PLAN])
        return [Candidate(self._measure_budget(policy), "only what the rules force", policy)]

    def get_recorded_care(self, test_cohort: Cohort) -> list[Candidate]:
        budget = self._measure_budget(make_recorded_care_policy(self._context.split.validation, self._rules))
        return [Candidate(budget, "as recorded", make_recorded_care_policy(test_cohort, self._rules))]

    def tune_random_visits(self) -> list[Candidate]:
        return self._create_search(0.3).tune(build_random_visit_space(self._rules))

    def tune_regular_schedules(self) -> list[Candidate]:
        return select_candidates(
            build_regular_space(self._rules), self._regular_schedules, self._context, self._objective
        )

    def tune_fixed_plans(self, terminal_weight: float = 0.0) -> list[Candidate]:
        plans = self.search_fixed_plans(terminal_weight)
        return select_candidates(build_plan_space(self._rules, ()), plans, self._context, self._objective)

    def search_fixed_plans(self, terminal_weight: float = 0.0) -> list[Plan]:
        """Return the efficient plans on the training patients, cheapest first."""
        return self._create_search(1.5).find_efficient(
            build_plan_space(self._rules, self._regular_schedules), terminal_weight
        )

    def tune_risk_threshold(self) -> list[Candidate]:
        search = self._create_search(1.5)
        return search.tune(build_threshold_space(search, self._regular_schedules))

    def tune_greedy_value(self) -> list[Candidate]:
        search = self._create_search(0.2)
        with use_seed(self._settings.seed, search.patients.device):
            return search.tune(build_greedy_space(search, self._effort))

    @cached_property
    def _regular_schedules(self) -> list[RegularSchedule]:
        return self._create_search(0.5).find_efficient(build_regular_space(self._rules))

    def _create_search(self, effort_factor: float) -> LocalSearch:
        """Larger search spaces get a larger `effort_factor`."""
        generation_count = round(effort_factor * self._effort)
        return LocalSearch(
            self._context, self._objective, self._budgets, generation_count, self._settings.seed
        )

    def _measure_budget(self, policy: PolicySet) -> float:
        patients = self._context.validation
        outcomes = evaluate_policies(patients, self._context.models.predictor, patients.get_indices(), policy)
        return float(select_efficient(outcomes.to_frame(self._objective))["budget"].item())
