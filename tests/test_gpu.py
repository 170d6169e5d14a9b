import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from builders import FAST_OVERRIDES, PATIENT_MODEL_OVERRIDES
from exports import RULES, create_visits, write_definition

import ras
from ras.cli.main import main
from ras.config.compose import compose_train_settings
from ras.config.methods import METHOD_LABELS
from ras.envs.cohort_splits import CohortSplits
from ras.rollouts.outcomes import evaluate_policies
from ras.storage.run_files import open_run
from ras.training import checkpoint
from ras.training.context import restore_training_context
from ras.workflows.train import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def evaluate_points_on_cpu(run_directory, points):
    """Open the run on the CPU, and return the validation `Outcomes` of each front point."""
    run = open_run(run_directory)
    split = CohortSplits(run.settings.env, 0).get_development_split()
    patients = restore_training_context(split, run.settings, run.models).validation
    return [
        evaluate_policies(patients, run.models.predictor, patients.get_indices(), run.get_point_policy(point))
        for point in points
    ]


@pytest.mark.parametrize("source_overrides", [[], PATIENT_MODEL_OVERRIDES], ids=["replay", "model"])
def test_gpu_run_gives_the_same_cost_on_the_cpu(source_overrides, challenge, tmp_path):
    overrides = [
        "env=physionet2012",
        f"env.data={challenge}",
        *FAST_OVERRIDES,
        *source_overrides,
        "device=auto",
    ]
    run = train(compose_train_settings([*overrides, f"out={tmp_path}"]))
    assert next(run.actor.parameters()).is_cuda
    assert 1 <= ras.load(tmp_path).recommend(pd.DataFrame(), pd.Series([0.0]))["time"][0] <= 12

    point = run.front.points[-1]
    [outcomes] = evaluate_points_on_cpu(tmp_path, [point])
    assert outcomes.cost.mean().item() == pytest.approx(point.cost, rel=0.01)


@pytest.mark.parametrize("static_shapes", [True, False])
def test_gpu_reaches_a_similar_front_to_the_cpu_with_and_without_graphs(static_shapes, tmp_path, monkeypatch):
    replays, original_replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(original_replay(graph)))
    overrides = ["env.patients=3000", "reference.updates=400", "predictor.updates=400", "policy.updates=40"]
    overrides += ["policy.patients=32", f"static_shapes={static_shapes}"]
    cpu_points, gpu_points = (
        train(
            compose_train_settings([*overrides, f"device={device}", f"out={tmp_path / device}"])
        ).front.points
        for device in ("cpu", "cuda")
    )
    assert len(replays) == static_shapes * (397 + 47 + 37)  # each stage has 3 eager warm-up updates
    assert gpu_points[-1].divergence < 3 * cpu_points[-1].divergence < gpu_points[0].divergence


def test_interrupted_gpu_run_resumes(tmp_path, monkeypatch):
    saves, original_save = [], checkpoint.Checkpoint.save

    def save_and_interrupt(self, stage, state, completed_count):
        original_save(self, stage, state, completed_count)
        saves.append((stage, completed_count))
        if (stage, completed_count) == ("policy", 6):
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_interrupt)
    command = ["train", *FAST_OVERRIDES, "policy.updates=12", "device=cuda", "resume=true", f"out={tmp_path}"]
    assert (main(command), main(command)) == (130, 0)
    assert [count for stage, count in saves if stage == "policy"] == list(range(1, 13))


def test_every_method_and_baseline_runs_on_a_gpu(challenge, tmp_path):
    command = ["benchmark", "env=physionet2012", f"env.data={challenge}", f"out={tmp_path}", "seeds=[0]"]
    command += [*FAST_OVERRIDES, "device=cuda", "effort=1"]
    assert main([*command, "methods=[]"]) == main(command) == 0
    assert set(pd.read_csv(tmp_path / "scores.csv")["method"]) == set(METHOD_LABELS)


def test_gpu_front_with_order_limits_and_fallback_is_the_same_on_the_cpu(tmp_path):
    create_visits().to_csv(tmp_path / "visits.csv")
    tests = {name: test | {"turnaround": 13, "repeat_gap": 20} for name, test in RULES["tests"].items()}
    overrides = [
        *write_definition(tmp_path, tests=tests, cap=40),
        *FAST_OVERRIDES,
        "device=cuda",
        "fallback=true",
    ]
    run = train(compose_train_settings([*overrides, f"out={tmp_path / 'run'}"]))
    points = run.front.points
    for point, outcomes in zip(points, evaluate_points_on_cpu(run.directory, points), strict=True):
        assert outcomes.cost.max() <= 40
        assert outcomes.cost.mean().item() == pytest.approx(point.cost, rel=0.01)
        assert outcomes.divergence.mean().item() == pytest.approx(point.divergence, rel=0.01)


def test_gymnasium_rewards_are_the_same_on_a_gpu(synthetic_run):
    rewards = []
    for device in ("cpu", "cuda"):
        env = gymnasium.make_vec("ras/Synthetic-v0", 16, run=synthetic_run, device=device)
        env.reset(seed=0)
        rewards.append([env.step(np.tile([8, 1, 1, 0, 0], (16, 1)))[1] for _ in range(6)])
    np.testing.assert_allclose(*rewards, rtol=0.01, atol=0.01)
