"""Resolving the settings that are null by default, from the cohort's size and the device."""

import re
from dataclasses import replace

import torch

from ras.config.environments import RecordedEnv
from ras.config.train import TrainSettings
from ras.envs.active_rows import count_static_rows
from ras.errors import InputError

# Thresholds on the number of training patients:
SMALL_COHORT = 1000  # below it, wider networks only overfit
FALLBACK_COHORT = 2000
FULL_DECAY_COHORT = 2500  # above it, the predictor's weight decay falls quadratically
LARGE_COHORT = 10_000  # from it on, PPO's batch doubles

# With so few columns there is little to memorise. docs/method.md has the measured effect.
LOW_DIMENSIONAL_COLUMN_COUNT = 8
LOW_DIMENSIONAL_WEIGHT_DECAY = 0.025

CLOSING_WEIGHT = 0.2
# One label per patient is decided at the end, and a patient model can answer a late test.
PER_PATIENT_CLOSING_WEIGHT = 0.6

MAX_STATIC_ROWS_PER_EPISODE = 256  # beyond it, nearly all rows would be padding
GPU_BATCH_ROWS = 320_000  # a GPU takes little longer for these than for a few


def resolve_device(name: str) -> torch.device:
    """Return the device for `name`: auto, cpu, cuda or cuda:N.

    Raises:
        InputError: The name is invalid, or there is no such GPU.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:[1-9]?\d)?", name):
        raise InputError(f"device={name}: choose from auto, cpu, cuda and cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (gpu_count := torch.cuda.device_count()):
        raise InputError(f"device={name}, but torch finds {gpu_count or 'no'} CUDA GPU here; use device=auto")
    return device


def resolve_closing_weight(settings: TrainSettings) -> float:
    if settings.policy.closing is not None:
        return settings.policy.closing
    is_per_patient = isinstance(settings.env, RecordedEnv) and settings.env.outcome.per == "patient"
    return (
        PER_PATIENT_CLOSING_WEIGHT
        if is_per_patient and settings.result_source != "replay"
        else CLOSING_WEIGHT
    )


def resolve_auto_settings(settings: TrainSettings, patient_count: int) -> TrainSettings:
    """Return `settings` with the automatic values filled in for `patient_count` training patients."""
    policy, predictor, device = settings.policy, settings.predictor, resolve_device(settings.device)
    is_small, is_low_dimensional = (
        patient_count < SMALL_COHORT,
        len(settings.env.columns) <= LOW_DIMENSIONAL_COLUMN_COUNT,
    )
    width = 32 if is_small or is_low_dimensional else 64

    weight_decay = min(1.0, FULL_DECAY_COHORT / patient_count) ** 2
    learns_labels = settings.method.own_predictor and settings.method.target == "labels"
    if is_low_dimensional and not (is_small or learns_labels or settings.env.free):
        weight_decay = min(weight_decay, LOW_DIMENSIONAL_WEIGHT_DECAY)

    row_count, static_shapes = count_static_rows(settings.env), settings.static_shapes
    if static_shapes is None:
        static_shapes = device.type == "cuda" and row_count <= MAX_STATIC_ROWS_PER_EPISODE
    gpu_batch_patients = min(GPU_BATCH_ROWS // (policy.replays * row_count), patient_count) // policy.levels
    batch_patients = max(128 if patient_count >= LARGE_COHORT else 64, gpu_batch_patients * static_shapes)

    is_recorded = isinstance(settings.env, RecordedEnv)
    fallback = is_recorded and settings.method.name == "ras" and patient_count < FALLBACK_COHORT
    return replace(
        settings,
        device=str(device),
        static_shapes=static_shapes,
        reference=replace(settings.reference, width=settings.reference.width or (16 if is_small else 32)),
        predictor=replace(
            predictor,
            width=predictor.width or width,
            weight_decay=weight_decay if predictor.weight_decay is None else predictor.weight_decay,
        ),
        policy=replace(
            policy,
            width=policy.width or width,
            patients=policy.patients or batch_patients,
            closing=resolve_closing_weight(settings),
        ),
        fallback=fallback if settings.fallback is None else settings.fallback,
    )
