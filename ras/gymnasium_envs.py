"""The Gymnasium adapters of the batched environment. docs/gymnasium.md describes actions,
observations and rewards."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ras.arrays import Array
from ras.config.cohort_definition import CohortDefinition
from ras.config.compose import CUSTOM_ENV_NAME, compose_train_settings
from ras.config.paths import expand_user_path
from ras.config.train import TrainSettings
from ras.data.splits import DevelopmentSplit
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_splits import CohortSplits, resolve_data_directory
from ras.envs.drawn_cohort import build_task_tensors
from ras.envs.state import EnvState
from ras.errors import InputError
from ras.models.action_distribution import Action
from ras.models.fitted_models import FittedModels
from ras.storage.run_files import open_run
from ras.torch_state import use_threads
from ras.training.auto_settings import resolve_auto_settings, resolve_device
from ras.training.context import build_training_context
from ras.training.logger import TrainingLogger

SPLITS = ("training", "validation", "test")
OBSERVATION_BOUND = 20.0  # of an observation's features
NO_STEP_LIMIT = -1  # `gymnasium.make` accepts this for `max_episode_steps`
_MODEL_CACHE: dict[tuple[str, str], FittedModels] = {}


class SensingVectorEnv(VectorEnv[Array, Array, Array]):
    """One batch of episodes, equivalent to a `SyncVectorEnv` of `SensingEnv` instances.

    Args:
        env: The environment's name; the registered id supplies it.
        num_envs: The number of parallel episodes.
        run: The run directory that supplies the rules and models. If None, the models are fitted now.
        weight: Lambda; by default the environment's `weight`.
        data: The directory of recorded data.
        file: A cohort's YAML file.
        cohort: A cohort from `ras.cohort`.
        split: "training", "validation" or "test".
        overrides: Settings as for `ras train`; only without `run`.
        device: "cpu", "cuda" or "auto".
        autoreset_mode: An `AutoresetMode` or its value.
        render_mode: None; rendering is not supported.
        max_episode_steps: The step count at which an episode is truncated; None or -1 for no limit.

    Raises:
        InputError: An argument is invalid, or conflicts with `run`.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        env: str,
        num_envs: int = 1,
        run: str | Path | None = None,
        weight: float | None = None,
        data: str | Path | None = None,
        file: str | Path | None = None,
        cohort: CohortDefinition | None = None,
        split: str = "training",
        overrides: Sequence[str] = (),
        device: str = "cpu",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        mode_names = [mode.value for mode in AutoresetMode]
        if autoreset_mode not in (*AutoresetMode, *mode_names):
            raise InputError(f"autoreset_mode={autoreset_mode!r}: choose from {', '.join(mode_names)}")
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self._step_limit = None if max_episode_steps == NO_STEP_LIMIT else max_episode_steps
        for name, value in {"num_envs": num_envs, "max_episode_steps": self._step_limit}.items():
            if value is not None and not (isinstance(value, int | np.integer) and value > 0):
                raise InputError(f"{name}={value!r} must be a positive integer")
        if split not in SPLITS:
            raise InputError(f"split={split!r}: choose from {', '.join(SPLITS)}")
        if weight is not None and not 0 <= weight < np.inf:
            raise InputError(f"weight={weight}: lambda must be a number, 0 or more")
        self._device = resolve_device(device)
        env_overrides = (f"env={env}", *([f"env.file={expand_user_path(file).absolute()}"] if file else []))
        splits, models = _load_task(run, cohort, env_overrides, overrides, data, self._device)
        rules = splits.env
        split_cohort = (
            splits.get_test_cohort()
            if split == "test"
            else splits.get_development_split()[SPLITS.index(split)]
        )
        patients = build_task_tensors(split_cohort, rules, models)
        self._env = BatchedSensingEnv(patients, models.predictor, patients.get_indices())
        self.rules, self.num_envs, self.patients = rules, num_envs, len(patients)
        self._state: EnvState
        self._start_cost: torch.Tensor
        self._needs_reset = np.zeros(num_envs, dtype=bool)
        self._step_counts = np.zeros(num_envs, dtype=int)
        # One generator per sub-environment: its patients do not depend on when the others finish.
        self.generators = [seeding.np_random()[0] for _ in range(num_envs)]
        self.weight = rules.weight if weight is None else weight
        self.single_action_space = spaces.MultiDiscrete([len(rules.waits), *[2] * len(rules.tests)])
        self.single_observation_space = spaces.Box(
            -OBSERVATION_BOUND, OBSERVATION_BOUND, (models.predictor.observation_size,)
        )
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes, and return the observations [num_envs, feature] and an empty info.

        Args:
            seed: One seed or None per sub-environment. An integer `s` means `[s, s + 1, ...]`.
            options: `reset_mask`, boolean [num_envs], restricts the reset and `seed` to some
                sub-environments. `patient`, one index into the split or [num_envs], replaces sampling.

        Raises:
            InputError: `seed` or an option has the wrong type, shape or range.
            ResetNeeded: The first reset has a partial `reset_mask`.
        """
        options = options or {}
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, dtype=bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must be a boolean array of shape ({self.num_envs},)")
        if not mask.all():
            self._require_episodes()
        patient_indices = self._select_patients(options["patient"], mask) if "patient" in options else None
        if seed is not None:
            self._seed_generators(seed, mask)
        self._reset_episodes(mask, patient_indices)
        return self._get_observation(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Apply `actions` [num_envs, 1 + test]; return observations, rewards, terminated, truncated, info.

        Raises:
            InputError: An action is outside the action space.
            ResetNeeded: There was no reset, or an episode has ended and autoreset is disabled.
        """
        self._require_episodes()
        if self.autoreset_mode is AutoresetMode.DISABLED and self._needs_reset.any():
            raise gymnasium.error.ResetNeeded("an episode has ended and autoreset is disabled: call reset()")
        if not self.action_space.contains(np.asarray(actions)):
            raise InputError(f"each action must lie in {self.single_action_space}")
        is_active = ~self._needs_reset
        cost, divergence, visit_happened = (values * is_active for values in self._apply_actions(actions))
        reward = -(cost + self.weight * self.rules.horizon * divergence)
        self._step_counts += 1
        terminated = is_active & ~visit_happened
        truncated = is_active & (self._step_counts >= (self._step_limit or np.inf))
        done = self._needs_reset = terminated | truncated

        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            # As in `SyncVectorEnv`, a finished episode's last info moves to `final_info`.
            info = _build_info(~done, cost=cost * ~done, divergence=divergence * ~done)
            final_info = _build_info(done, cost=cost * done, divergence=divergence * done)
            info |= _build_info(done, final_obs=self._get_final_observations(done), final_info=final_info)
            self._reset_episodes(done)
        else:
            info = _build_info(is_active, cost=cost, divergence=divergence)
            self._reset_episodes(~is_active)
        return self._get_observation(), reward, terminated, truncated, info

    def _apply_actions(self, actions: Array) -> tuple[Array, Array, Array]:
        """Advance every episode; return the cost, the divergence and whether the visit happened."""
        action = torch.tensor(np.asarray(actions), device=self._device).long()
        previous_state = self._state
        self._state, visit = self._env.step(
            previous_state, Action(action[:, 0] + self.rules.waits.start, action[:, 1:] > 0)
        )
        terms = torch.stack(
            [visit.cost + self._start_cost, self._env.compute_divergence(previous_state, self._state.tick)]
        )
        self._start_cost = torch.zeros_like(self._start_cost)
        cost, divergence = terms.cpu().numpy().astype(float)
        return cost, divergence, visit.happened.cpu().numpy()

    def _require_episodes(self) -> None:
        if not hasattr(self, "_state"):
            raise gymnasium.error.ResetNeeded("no episode is running: call reset() without reset_mask")

    def _seed_generators(self, seed: int | Sequence[int | None], mask: Array) -> None:
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if len(seeds) != self.num_envs:
            raise InputError(f"seed has {len(seeds)} entries, but num_envs={self.num_envs}")
        for index, env_seed in enumerate(np.asarray(seeds, dtype=object).tolist()):
            if mask[index] and env_seed is not None:
                self.generators[index] = seeding.np_random(env_seed)[0]

    def _select_patients(self, option: Any, mask: Array) -> Array:
        """Return the entries of the `patient` option that `mask` selects."""
        indices = np.asarray(option)
        if indices.dtype.kind not in "iu" or indices.shape not in ((), (1,), (self.num_envs,)):
            raise InputError(f"patient must be one integer index, or num_envs={self.num_envs} of them")
        selected: Array = np.broadcast_to(indices, self.num_envs)[mask]
        if ((selected < 0) | (selected >= self.patients)).any():
            raise InputError(f"patient must be an index from 0 to {self.patients - 1}")
        return selected

    def _reset_episodes(self, mask: Array, patient_indices: Array | None = None) -> None:
        """Start an episode in each sub-environment of `mask`; by default with a sampled patient."""
        env_indices = np.flatnonzero(mask)
        if not len(env_indices):
            return
        if patient_indices is None:
            patient_indices = np.array([self.generators[i].integers(self.patients) for i in env_indices])
        state, admission = self._env.reset(torch.tensor(patient_indices.astype(int), device=self._device))
        start_cost = admission.cost  # of the `at_start` tests; the first step's reward includes it
        if not mask.all():
            rows = torch.tensor(env_indices, device=self._device)
            state = self._state.map_tensors(lambda old, new: old.index_copy(0, rows, new), state)
            start_cost = self._start_cost.index_copy(0, rows, start_cost)
        self._state, self._start_cost = state, start_cost
        self._step_counts[mask] = 0
        self._needs_reset = self._needs_reset & ~mask

    def _get_final_observations(self, done: Array) -> Array:
        """Return Gymnasium's `final_obs`: an object array [num_envs], None where the episode continues."""
        final_observations = np.full(self.num_envs, None)
        if done.any():
            for index, observation in zip(np.flatnonzero(done), self._get_observation()[done], strict=True):
                final_observations[index] = observation
        return final_observations

    def _get_observation(self) -> Array:
        return (
            self._env.get_observation(self._state).clamp(-OBSERVATION_BOUND, OBSERVATION_BOUND).cpu().numpy()
        )


class SensingEnv(gymnasium.Env[Array, Array]):
    """One episode at a time: a `SensingVectorEnv` of size 1, whose arguments it takes."""

    def __init__(self, **arguments: Any) -> None:
        arguments["autoreset_mode"] = AutoresetMode.DISABLED
        self._batch = SensingVectorEnv(num_envs=1, **arguments)
        self.rules, self.weight, self.patients = self._batch.rules, self._batch.weight, self._batch.patients
        self.action_space = self._batch.single_action_space
        self.observation_space = self._batch.single_observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode with a sampled patient, or with the index `options["patient"]` in the split."""
        super().reset(seed=seed)
        self._batch.generators = [self.np_random]
        return self._batch.reset(options=options)[0][0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Apply `action` [1 + test]. Raises `ResetNeeded` if no episode is running."""
        observation, reward, terminated, truncated, info = self._batch.step(np.asarray(action)[None])
        terms = {name: float(info[name][0]) for name in ("cost", "divergence")}
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), terms


def _build_info(mask: Array, **values: Any) -> dict[str, Any]:
    """Return Gymnasium's vector info: each key with its `_key` mask, and no key if `mask` is all false."""
    return values | {f"_{name}": mask.copy() for name in values} if mask.any() else {}


def _load_task(
    run: str | Path | None,
    cohort: CohortDefinition | None,
    env_overrides: Sequence[str],
    overrides: Sequence[str],
    data: str | Path | None,
    device: torch.device,
) -> tuple[CohortSplits, FittedModels]:
    supplied = cohort.supplied if cohort else None
    if run is None:
        settings = compose_train_settings([*env_overrides, *overrides], cohort.values if cohort else None)
        splits = CohortSplits(resolve_data_directory(settings.env, data), settings.split_seed, supplied)
        return splits, _fit_models_once(
            replace(settings, env=splits.env, device=str(device)), splits.get_development_split()
        )
    saved_run = open_run(run)
    env = saved_run.settings.env
    if (
        env_overrides[0] not in (f"env={CUSTOM_ENV_NAME}", f"env={env.name}")
        or overrides
        or env_overrides[1:]
    ):
        raise InputError(f"{run} fixes the settings, with env={env.name}; it takes no others")
    return CohortSplits(
        resolve_data_directory(env, data), saved_run.settings.split_seed, supplied
    ), saved_run.models.to(device)


def _fit_models_once(settings: TrainSettings, split: DevelopmentSplit) -> FittedModels:
    """Libraries make many copies of an environment. With the same rules and data, they share a predictor."""
    if (key := (repr(settings), split.compute_fingerprint())) not in _MODEL_CACHE:
        with torch.enable_grad(), use_threads(settings.threads):
            context = build_training_context(
                split,
                resolve_auto_settings(settings, len(split.training)),
                torch.device(settings.device),
                TrainingLogger(),
            )
        _MODEL_CACHE[key] = context.models
    return _MODEL_CACHE[key]
