"""The object that `ras.load` returns."""

import warnings
from functools import cache
from itertools import compress

import numpy as np
import pandas as pd
import torch

from ras.arrays import Array
from ras.config.rules import TIME_TOLERANCE
from ras.data.records import add_tolerance
from ras.envs.order_limits import OrderLimits, OrderState
from ras.errors import InputError
from ras.ingest.history import HistoryQueries, read_queries, read_spent, require_columns
from ras.policies.actor_policy import ActorPolicy
from ras.policies.fixed_schedules import FixedSchedulePolicy, Plan, tabulate_plans
from ras.policies.policy import Policy
from ras.serving.history_env import HistoryEnv
from ras.serving.input_checks import ValueChecks
from ras.storage.run import Run

CPU = torch.device("cpu")
MAX_ALERT_QUERY_COUNT = 200_000  # per batch, which bounds the memory


class DeployedPolicy:
    """One point of a run's front. Both calls are batched, deterministic and stateless.

    `history` has the columns patient, time, variable and value, in any row order; NaN is an order that came
    back empty. Rows later than the queried time are ignored, and so are rows whose optional `available` is
    later. A value outside the run's plausible range is treated as missing, with a `UserWarning`.

    Attributes:
        alert_threshold: The risk at which a patient is alerted; None without `max_miss_rate`.
        false_alert_rate: At that threshold, among the calibration patients without the event.
    """

    def __init__(
        self,
        run: Run,
        budget: float | None = None,
        max_miss_rate: float | None = None,
        require_skill: bool = True,
        screens_values: bool = True,
    ) -> None:
        """See `ras.load`. A caller that applies `ValueChecks` itself may turn `screens_values` off."""
        if require_skill and run.skill and not run.skill.has_skill:
            raise InputError(
                f"{run.skill.format_summary()} So {run.directory} gives no plan. Train on more patients or "
                "with other inputs; for a software test, set require_skill to false."
            )
        self.rules = run.settings.env
        self.point = run.front.select_point(budget)
        alert = None if max_miss_rate is None else run.get_alert_threshold(self.point, max_miss_rate)
        self.alert_threshold = alert.threshold if alert else None
        self.false_alert_rate = alert.false_alert_rate if alert else None
        self._screen = ValueChecks(run).screen_values if screens_values else None
        self._models, self._actor, self._limits = run.models, run.actor, OrderLimits(self.rules, CPU)

    def __repr__(self) -> str:
        kind = f"weight={self.point.weight:.4g}" if self.point.weight else "a fixed plan"
        return f"Policy(env={self.rules.name}, cost={self.point.cost:.4g}, {kind})"

    def recommend(
        self, history: pd.DataFrame, now: pd.Series, spent: pd.Series | None = None
    ) -> pd.DataFrame:
        """Plan each patient's next visit.

        Args:
            history: The free values and purchased results.
            now: Each patient's latest visit time, 0 before the first, indexed by patient.
            spent: Like `now`; it matters only under a cap, and defaults to the cost of the orders in
                `history`.

        Returns:
            A frame indexed like `now`: the next visit's `time` (NaN if none is left), its `tests`, and the
            event's `risk` at `now`. With `max_miss_rate`, also `alert`; see `compute_alerts`.

        Raises:
            InputError: A variable is unknown, a value is unreadable, a variable seems to be in another
                unit, or a time lies outside 0 to the horizon.
        """
        if not isinstance(now, pd.Series) or now.index.nlevels > 1:
            raise InputError("now must be a Series of times, indexed by patient alone")
        rules, queries = self.rules, self._read_queries(history, now.index, now)
        env = HistoryEnv(rules, self._models, self._limits, queries)
        state = env.build_state(self._build_order_state(queries, now.index, spent))
        action = self._build_policy(env, len(now))(state)
        time = torch.from_numpy(rules.round_times(queries.time + action.wait.numpy() * rules.wait.step))
        is_before_horizon = time < rules.horizon * (1 - TIME_TOLERANCE)
        order = self._limits.place_order(state.order_state, time, action.tests, is_before_horizon)

        get_test_names = cache(lambda *is_bought: tuple(compress(rules.tests, is_bought)))
        columns = {
            "time": np.where(order.happened.numpy(), time.numpy(), np.nan),
            "tests": list(map(get_test_names, *order.bought.T.tolist())),
            "risk": env.compute_risk().numpy()[:, -1],
        }
        if self.alert_threshold is not None:
            columns["alert"] = self.compute_alerts(history, now)
        return pd.DataFrame(columns, index=now.index)

    def risk(self, history: pd.DataFrame, at: pd.DataFrame) -> pd.DataFrame:
        """Return a row per row of `at` (columns patient and time) and a column per class, the event last.

        Raises:
            InputError: As for `recommend`.
        """
        require_columns(at, ("patient", "time"), "at")
        queries = self._read_queries(history, pd.Index(at["patient"]), at["time"])
        risk = HistoryEnv(self.rules, self._models, self._limits, queries).compute_risk()
        return pd.DataFrame(risk.numpy(), index=at.index, columns=list(self.rules.classes))

    def compute_alerts(self, history: pd.DataFrame, now: pd.Series) -> Array:
        """Return whether each risk has reached `alert_threshold`, at `now` or at any earlier tick.

        Raises:
            InputError: The policy has no threshold, or as for `recommend`.
        """
        if self.alert_threshold is None:
            raise InputError("alerts need a threshold: load the run with max_miss_rate")
        ticks, is_alerted = self.rules.ticks, np.zeros(len(now), dtype=bool)
        now_time, batch_size = now.to_numpy(dtype=float), MAX_ALERT_QUERY_COUNT // len(ticks)
        for start in range(0, len(now), batch_size):
            batch_time = now_time[start : start + batch_size, None]
            times = np.hstack([np.broadcast_to(ticks, (len(batch_time), len(ticks))), batch_time])
            rows, columns = np.nonzero(times <= add_tolerance(batch_time))
            query_times = pd.Series(times[rows, columns])
            queries = read_queries(history, now.index[start + rows], query_times, self.rules, self._screen)
            risk = HistoryEnv(self.rules, self._models, self._limits, queries).compute_risk().numpy()[:, -1]
            is_alerted[start + rows[risk >= self.alert_threshold]] = True
        return is_alerted

    def _read_queries(self, history: pd.DataFrame, patients: pd.Index, times: pd.Series) -> HistoryQueries:
        queries = read_queries(history, patients, times, self.rules, self._screen)
        if len(ignored := queries.ignored_rows):
            examples = ", ".join(
                f"{row.variable} {row.value} (patient {row.patient})" for row in ignored[:5].itertuples()
            )
            warnings.warn(
                f"values outside their plausible range are treated as missing ({len(ignored):,} in all): "
                f"{examples}",
                stacklevel=3,
            )
        return queries

    def _build_order_state(
        self, queries: HistoryQueries, patients: pd.Index, spent: pd.Series | None
    ) -> OrderState:
        if queries.order_totals is None:
            return self._limits.create_initial_state(len(patients))
        amounts = queries.order_totals.spent if spent is None else read_spent(spent, patients)
        return OrderState(torch.tensor(amounts)[:, None], torch.tensor(queries.order_totals.ordered_at))

    def _build_policy(self, env: HistoryEnv, episode_count: int) -> Policy:
        if self.point.level is None:
            orders = tabulate_plans(self.rules, [Plan(self.point.plan or ())], CPU)
            return FixedSchedulePolicy(self.rules, orders, torch.zeros(episode_count, dtype=torch.long))
        return ActorPolicy(
            self._actor, env, torch.full((episode_count,), self.point.level, dtype=torch.float32)
        )
