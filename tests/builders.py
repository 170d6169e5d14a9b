"""Builders of small synthetic inputs: rules, cohorts, networks, settings and data files."""

from dataclasses import replace

import numpy as np
import torch

from ras.config.compose import compose_train_settings
from ras.config.environments import RecordedEnv
from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.data.records import Records
from ras.data.scaling import Scaler
from ras.data.splits import assign_splits, split_cohort
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import build_cohort_tensors
from ras.models.action_distribution import ORDER_VISIT
from ras.models.actor_critic import Actor
from ras.models.history_encoder import GRUHistoryEncoder
from ras.models.predictor import Predictor
from ras.policies.actor_policy import ActorPolicy
from ras.rollouts.collection import run_episodes, run_policy_set
from ras.torch_state import use_seed
from ras.training.auto_settings import SMALL_COHORT, resolve_auto_settings

CPU = torch.device("cpu")
FAST_OVERRIDES = [
    "device=cpu",
    "reference.updates=30",
    "predictor.updates=6",
    "policy.updates=2",
    "policy.patients=8",
    "fallback=false",
    "skill_significance=null",
]
PATIENT_MODEL_OVERRIDES = ["result_source=model", "patient_model.updates=5", "patient_model.trust=0.5"]
PULSE, SUGAR, SALT, IRON = range(4)  # the column indices of `build_rules()`


def build_rules(**overrides):
    """Return 10-day rules with a free pulse, a panel of sugar and salt at price 2, and iron at price 5."""
    fields = {
        "time_unit": "days",
        "horizon": 10,
        "wait": {"min": 1, "max": 4, "step": 1},
        "tests": {
            "panel": {"price": 2, "variables": ["sugar", "salt"]},
            "iron": {"price": 5, "variables": ["iron"]},
        },
        "free": ["pulse"],
        "classes": ["well", "ill"],
        "visit_fee": 1,
        "empty_visit_fee": 0.5,
        "weight": 10,
    }
    return Rules(**fields | overrides)


def build_records(rows):
    """`rows` are (patient, column, time, value) tuples."""
    patient, column, time, value = np.array(rows, dtype=float).reshape(-1, 4).T
    return Records.from_rows(patient, column, time, value)


def build_cohort(rules, rows, follow_up, labels=0, max_age=np.inf):
    """`follow_up` is [patient], and `labels` broadcasts to [patient, tick]."""
    return Cohort(
        ids=np.arange(len(follow_up)),
        records=build_records(rows),
        follow_up=np.array(follow_up, dtype=float),
        times=rules.ticks,
        labels=np.zeros((len(follow_up), len(rules.ticks)), dtype=int) + labels,
        max_age=max_age,
    )


def build_development_split(cohort, seed):
    """Split `cohort` into training and validation patients, without test patients."""
    return split_cohort(cohort, assign_splits(cohort.ids, seed, test_share=0))


def generate_random_rows(patient_count, seed=0, rows_per_patient=30):
    rng = np.random.default_rng(seed)
    return [
        (patient, rng.integers(4), rng.integers(41) / 4, rng.normal())
        for patient in range(patient_count)
        for _ in range(rows_per_patient)
    ]


def build_identity_scaler(rules):
    knots = np.tile([-1e3, 1e3], (len(rules.columns), 1))
    return Scaler(knots, knots)


def build_unscaled_tensors(rules, cohort, risk=0.3, provider=None):
    """Return `CohortTensors` whose reference risk of the event is `risk`: a number or [patient, tick]."""
    event_risk = np.broadcast_to(risk, cohort.labels.shape)
    reference = np.stack([1 - event_risk, event_risk], axis=-1)
    return build_cohort_tensors(cohort, rules, build_identity_scaler(rules), reference, CPU, provider)


def build_env(patients, predictor):
    """Return the environment of all of `patients`, which are `CohortTensors`."""
    return BatchedSensingEnv(patients, predictor, patients.get_indices())


def build_untrained_networks(rules, encoder_factory=GRUHistoryEncoder):
    """Return a random predictor, and a random actor whose actions depend on the observation."""
    with use_seed(0, CPU):
        predictor = Predictor(rules, 8, encoder_factory)
        actor = Actor(rules, rules.waits, predictor.observation_size, 16)
        torch.nn.init.normal_(actor.head.weight, std=3.0)
        # Centre the logits on typical inputs, so that no action dominates.
        cohort = build_cohort(rules, generate_random_rows(50), [rules.horizon] * 50)
        env = build_env(build_unscaled_tensors(rules, cohort), predictor)
        policy = ActorPolicy(actor, env, torch.full((50,), 0.5), explore=True)
        run_episodes(env, policy)
        actor.head.bias.data -= actor.head(torch.cat(policy.features)).detach().mean(dim=0)
        actor.head.bias.data[ORDER_VISIT] += 1
    return predictor, actor


def run_on_rows(rules, rows, follow_up, policies, predictor=None):
    """Return the rollout of a `PolicySet` on the cohort of `rows`, by default with an untrained predictor."""
    patients = build_unscaled_tensors(rules, build_cohort(rules, rows, follow_up))
    return run_policy_set(build_env(patients, predictor or build_untrained_networks(rules)[0]), policies)


def build_pulse_predictor(rules):
    """Return a predictor whose risk is sigmoid(max(latest pulse, 0)): 0.73 after a pulse of 1."""
    predictor = Predictor(rules, 8).requires_grad_(False)
    for parameter in predictor.parameters():
        parameter.zero_()
    predictor.free_weight[0, 0] = predictor.output.weight[1, 0] = 1
    return predictor


def tabulate_log_risk(rollout):
    """Return [patient, replay, tick, class]."""
    return rollout.env.risk_grid.scatter(rollout.compute_log_risk(rollout.env.risk_grid))


def build_train_settings(rules, *overrides):
    """Return resolved settings for a short training under `rules`."""
    sizes = ["reference.updates=200", "predictor.updates=200", "policy.updates=100", "policy.patients=32"]
    fields = {name: getattr(rules, name) for name in rules.__dataclass_fields__}
    env = RecordedEnv(**fields, records={"path": "-", "patient": "id"}, outcome={"column": "-"}, max_age=0)
    return resolve_auto_settings(replace(compose_train_settings([*sizes, *overrides]), env=env), SMALL_COHORT)


def build_flagged_problem(cost_scale=1.0, time_scale=1.0):
    """Return the rules, split, `is_flagged` and `is_ill` of a problem whose optimal policy is adaptive.

    A free pulse flags one patient in four. Half of those are ill, and one iron test (price 5, fee 1)
    identifies them. No other patient is ill, and the panel is uninformative. The optimal policy therefore
    tests the flagged patients once, on day 1. The arguments change the units.
    """
    rules = build_rules(
        horizon=5 * time_scale,
        wait={"min": time_scale, "max": 5 * time_scale, "step": time_scale},
        tests={
            "panel": {"price": 2 * cost_scale, "variables": ["sugar", "salt"]},
            "iron": {"price": 5 * cost_scale, "variables": ["iron"]},
        },
        visit_fee=cost_scale,
        empty_visit_fee=0,
    )
    rng = np.random.default_rng(0)
    is_flagged = rng.random(1500) < 0.25
    is_ill = is_flagged & (rng.random(1500) < 0.5)
    values = {PULSE: is_flagged, IRON: is_ill, SUGAR: rng.normal(size=1500)}
    rows = [(patient, column, 0, values[column][patient]) for patient in range(1500) for column in values]
    cohort = build_cohort(rules, rows, [rules.horizon] * 1500, labels=is_ill[:, None])
    return rules, build_development_split(cohort, 0), is_flagged, is_ill


def write_physionet2012_files(directory, stay_count=60):
    """Write sets A and B in the layout of PhysioNet 2012. Patients who die have a higher BUN and HR."""
    rng = np.random.default_rng(0)
    for letter, first_id in {"a": 910_000, "b": 920_000}.items():
        (directory / f"set-{letter}").mkdir(parents=True)
        outcomes = ["RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death"]
        for stay_id in range(first_id, first_id + stay_count):
            died = int(stay_id % 3 == 0)
            rows = ["Time,Parameter,Value", f"00:00,RecordID,{stay_id}", f"00:00,Age,{rng.integers(20, 90)}"]
            rows += [f"00:00,ICUType,{rng.integers(1, 5)}", "00:00,Height,-1"]
            for minute in np.sort(rng.integers(1, 48 * 60, 0 if stay_id == first_id else 24)):
                name, median = [("HR", 80), ("BUN", 20), ("Lactate", 2), ("HCT", 30)][rng.integers(4)]
                value = median * rng.lognormal(0.4 * died * (name in ("HR", "BUN")), 0.2)
                rows.append(f"{minute // 60:02}:{minute % 60:02},{name},{value:.1f}")
            (directory / f"set-{letter}" / f"{stay_id}.txt").write_text("\n".join(rows) + "\n")
            outcomes.append(f"{stay_id},10,5,7,-1,{died}")
        (directory / f"Outcomes-{letter}.txt").write_text("\n".join(outcomes) + "\n")
    return directory
