from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from builders import FAST_OVERRIDES
from exports import create_visits, write_definition
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as vector_wrappers

import ras
from ras import gymnasium_envs
from ras.envs.cohort_splits import CohortSplits
from ras.envs.drawn_cohort import build_task_tensors
from ras.policies.fixed_schedules import RegularSchedule, make_plan_policies
from ras.rollouts.outcomes import evaluate_policies
from ras.storage.run_files import open_run

SYNTHETIC, RECORDED = "ras/Synthetic-v0", "ras/PhysioNet2012-v0"
ENVIRONMENTS = [(SYNTHETIC, "synthetic_run"), (RECORDED, "recorded_run")]
ENV_COUNT = 3


def run_episode(env, action, **reset_arguments):
    """Return the observations, rewards and terminations; the first entry is the reset's."""
    steps = [(env.reset(**reset_arguments)[0], 0.0, False)]
    while not steps[-1][2]:
        steps.append(env.step(np.array(action))[:3])
    return [np.array(field) for field in zip(*steps, strict=True)]


class CopyResetOptions(gym.vector.VectorWrapper):
    """`SyncVectorEnv.reset` pops `reset_mask`, which hides a partial reset from outer wrappers."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed, options=dict(options or {}))


def make_env_pair(env_id, run, mode=AutoresetMode.NEXT_STEP, **arguments):
    """Return our vector environment and the equivalent `SyncVectorEnv`."""
    sync_arguments = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    return (
        gym.make_vec(env_id, ENV_COUNT, run=run, autoreset_mode=mode, **arguments),
        CopyResetOptions(gym.make_vec(env_id, ENV_COUNT, run=run, **sync_arguments, **arguments)),
    )


def assert_equivalent(actual, expected, tolerance=1e-4):
    """Compare types, keys, dtypes and shapes exactly, and numbers up to float32 round-off."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected.keys() - {"t"}:  # `RecordEpisodeStatistics` stores wall time in "t"
            assert_equivalent(actual[key], expected[key], tolerance)
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype(object):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_equivalent(actual_item, expected_item, tolerance)
    elif expected is not None:
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


def reset_pair(envs, seed=None, **options):
    # `RecordEpisodeStatistics` pops `reset_mask`, so each call gets a copy of the options.
    assert_equivalent(*(env.reset(seed=seed, options=dict(options)) for env in envs))


def step_pair(envs, step_count, tolerance=1e-4):
    """Apply the same random actions to both; return the counts of terminations and truncations."""
    action_space, done_counts = envs[0].action_space, np.zeros(2, dtype=int)
    action_space.seed(0)
    for _ in range(step_count):
        actions = action_space.sample()
        actual, expected = (env.step(actions) for env in envs)
        assert_equivalent(actual, expected, tolerance)
        terminated, truncated = expected[2:4]
        done_counts += terminated.sum(), truncated.sum()
        if envs[0].metadata["autoreset_mode"] is AutoresetMode.DISABLED and (terminated | truncated).any():
            reset_pair(envs, reset_mask=terminated | truncated)
    return done_counts


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("env_id", "run_fixture"), ENVIRONMENTS)
def test_check_env_passes(request, env_id, run_fixture):
    env = gym.make(env_id, run=request.getfixturevalue(run_fixture))
    check_env(env.unwrapped)
    assert isinstance(env.action_space, gym.spaces.MultiDiscrete)


def test_models_are_fitted_without_a_run(challenge):
    envs = [gym.make(RECORDED, data=challenge, overrides=FAST_OVERRIDES) for _ in range(2)]
    check_env(envs[0].unwrapped)
    np.testing.assert_equal(*(run_episode(env, [5, 1, *[0] * 7], seed=3) for env in envs))


def test_return_equals_negative_deficiency(synthetic_run):
    run = open_run(synthetic_run)
    rules, models = run.settings.env, run.models
    cohort = CohortSplits(rules, 0).get_development_split().training
    outcomes = evaluate_policies(
        build_task_tensors(cohort, rules, models),
        models.predictor,
        torch.tensor([7]),
        make_plan_policies([RegularSchedule(6, 6, (0, 1)).to_plan(rules)]),
    )
    env = gym.make(SYNTHETIC, run=synthetic_run, weight=5000)
    _, rewards, _ = run_episode(env, [2, 1, 1, 0, 0], options={"patient": 7})  # x0 and x1 every 0.3
    assert outcomes.cost.item() == pytest.approx(6 * 1.1)
    assert -rewards.sum() == pytest.approx(6 * 1.1 + 5000 * 2 * outcomes.divergence.item(), rel=1e-5)


def test_empty_visit_is_charged_only_before_the_horizon(synthetic_run):
    _, rewards, _ = run_episode(gym.make(SYNTHETIC, run=synthetic_run, weight=0), [16, 0, 0, 0, 0])
    assert rewards[1:].tolist() == [-10, 0]


def test_seed_determines_the_episode(synthetic_run):
    env = gym.make(SYNTHETIC, run=synthetic_run)
    first, repeated, other = (run_episode(env, [3, 1, 1, 0, 0], seed=seed) for seed in (1, 1, 2))
    np.testing.assert_equal(first, repeated)
    assert not np.array_equal(first[0], other[0])


def test_patient_array_matches_single_episodes(synthetic_run):
    vector, single = gym.make_vec(SYNTHETIC, 2, run=synthetic_run), gym.make(SYNTHETIC, run=synthetic_run)
    assert vector.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    actions = np.array([[16, 1, 0, 0, 0], [0, 0, 1, 0, 0]])  # episodes of 2 and 10 steps
    initial, _ = vector.reset(seed=0, options={"patient": [4, 9]})
    steps = [(initial, np.zeros(2), np.zeros(2, bool)), *(vector.step(actions)[:3] for _ in range(10))]
    observations, rewards, terminated = map(np.array, zip(*steps, strict=True))
    for env_index, patient in enumerate([4, 9]):
        single_episode = run_episode(single, actions[env_index], options={"patient": patient})
        for actual, expected in zip((observations, rewards, terminated), single_episode, strict=True):
            np.testing.assert_allclose(actual[: len(expected), env_index], expected, atol=1e-4)
    assert terminated[:, 0].nonzero()[0].tolist() == [2, 5, 8]
    assert rewards[3, 0] == 0
    # Without free variables, every patient has the same initial observation.
    np.testing.assert_allclose(observations[3, 0], initial[0], atol=1e-5)


def test_same_step_final_obs_equals_next_step_terminal_observation(synthetic_run):
    action, steps_by_mode = np.array([[16, 1, 0, 0, 0]]), []
    for mode in ("NextStep", "SameStep"):
        env = gym.make_vec(SYNTHETIC, 1, run=synthetic_run, autoreset_mode=mode)
        env.reset(seed=0)
        steps_by_mode.append([env.step(action) for _ in range(5)])
    next_step, same_step = steps_by_mode
    assert [step[2][0] for step in same_step] == [False, True, False, True, False]
    np.testing.assert_equal([step[1] for step in same_step[:4]], [next_step[i][1] for i in (0, 1, 3, 4)])
    np.testing.assert_equal(same_step[1][4]["final_obs"][0], next_step[1][0][0])
    np.testing.assert_equal(same_step[1][0], next_step[2][0])
    assert next_step[1][0][0, 0] == 1  # the terminal observation's time is the horizon


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("max_episode_steps", [-1, 3])
@pytest.mark.parametrize(("env_id", "run_fixture"), ENVIRONMENTS)
def test_vector_env_matches_sync_vector_env(request, env_id, run_fixture, mode, max_episode_steps):
    run = request.getfixturevalue(run_fixture)
    envs = make_env_pair(env_id, run, mode, max_episode_steps=max_episode_steps)
    assert envs[0].action_space == envs[1].action_space
    assert envs[0].observation_space == envs[1].observation_space
    reset_pair(envs, seed=5)
    termination_count, truncation_count = step_pair(envs, 20)
    assert termination_count + truncation_count > ENV_COUNT
    assert (truncation_count > 0) == (max_episode_steps == 3)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_seed_lists_and_reset_options_match_sync_vector_env(recorded_run, mode):
    envs, mask = make_env_pair(RECORDED, recorded_run, mode), np.array([True, False, True])
    for seed, options in [
        ([9, 2, 4], {}),
        ([None, 7, None], {}),
        (None, {"reset_mask": mask}),
        (None, {"reset_mask": mask, "patient": 3}),
        (11, {"reset_mask": ~mask}),
        ([1, 2, None], {"reset_mask": mask, "patient": 0}),
    ]:
        reset_pair(envs, seed, **options)
        step_pair(envs, 4)


@pytest.mark.parametrize(
    ("wrapper", "mode"),
    [
        *product([vector_wrappers.RecordEpisodeStatistics], AutoresetMode),
        *product([vector_wrappers.NormalizeReward], AutoresetMode),
        *product([vector_wrappers.DictInfoToList], AutoresetMode),
        # Gymnasium's observation wrappers reject same-step autoreset.
        *product([vector_wrappers.FlattenObservation], [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED]),
    ],
)
def test_wrapped_vector_env_matches_sync_vector_env(synthetic_run, mode, wrapper):
    envs = [wrapper(env) for env in make_env_pair(SYNTHETIC, synthetic_run, mode, max_episode_steps=4)]
    reset_pair(envs, seed=1)
    assert step_pair(envs, 12).all()


def test_normalized_observations_match_sync_vector_env(synthetic_run):
    envs = [vector_wrappers.NormalizeObservation(env) for env in make_env_pair(SYNTHETIC, synthetic_run)]
    for env in envs:
        env.reset(seed=1)
    assert step_pair(envs, 12, tolerance=1e-2).any()  # dividing by a small SD amplifies round-off


def test_reset_mask_keeps_the_other_episodes(recorded_run):
    env = gym.make_vec(RECORDED, num_envs=2, run=recorded_run)
    initial, _ = env.reset(options={"patient": [5, 6]})
    running = env.step(np.array([[0, 1, *[0] * 7]] * 2))[0]
    options = {"reset_mask": np.array([True, False]), "patient": [6, -1]}
    np.testing.assert_allclose(env.reset(options=options)[0], [initial[1], running[1]], atol=1e-5)
    assert "reset_mask" in options  # `RecordEpisodeStatistics` reads it after the inner reset


def test_invalid_use_of_a_single_env_raises(synthetic_run):
    with pytest.raises(ras.InputError, match="env=synthetic"):
        gym.make(RECORDED, run=synthetic_run)
    env = gym.make(SYNTHETIC, run=synthetic_run).unwrapped
    env.reset()
    with pytest.raises(ras.InputError, match="must lie in MultiDiscrete"):
        env.step(np.array([-1, 0, 0, 0, 0]))
    run_episode(env, [16, 1, 0, 0, 0])
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.array([0, 1, 0, 0, 0]))


def test_invalid_use_of_a_vector_env_raises(synthetic_run):
    for name, value in [("autoreset_mode", "Never"), ("max_episode_steps", 0), ("num_envs", 0)]:
        with pytest.raises(ras.InputError, match=name):
            gym.make_vec(SYNTHETIC, run=synthetic_run, **{name: value})
    env = gym.make_vec(SYNTHETIC, 2, run=synthetic_run)
    with pytest.raises(gym.error.ResetNeeded):
        env.reset(options={"reset_mask": [True, False]})
    with pytest.raises(ras.InputError, match="seed has 3 entries"):
        env.reset(seed=[1, 2, 3])
    for name, value in [("reset_mask", [0, 1]), ("patient", 1.5), ("patient", [1, 2, 3]), ("patient", -1)]:
        with pytest.raises(ras.InputError, match=name):
            env.reset(options={name: value})


def test_models_are_refitted_only_when_the_cohort_file_changes(tmp_path, monkeypatch):
    create_visits().to_csv(tmp_path / "visits.csv")
    calls, build_context = [], gymnasium_envs.build_training_context
    monkeypatch.setattr(
        gymnasium_envs,
        "build_training_context",
        lambda *arguments: calls.append(arguments) or build_context(*arguments),
    )
    for visit_fee in (1, 1, 7):
        write_definition(tmp_path, visit_fee=visit_fee)
        env = gym.make("ras/Records-v0", file=tmp_path / "cohort.yaml", overrides=FAST_OVERRIDES)
        assert env.unwrapped.rules.visit_fee == visit_fee
    assert len(calls) == 2
