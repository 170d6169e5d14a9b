"""Saving and opening a run. It is JSON and safetensors, so opening one runs no code and needs no GPU."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pydantic
import safetensors.torch
import torch
from torch import Tensor, nn

from ras.config.paths import expand_user_path
from ras.config.schema import validate_settings
from ras.config.train import TrainSettings
from ras.data.scaling import Scaler
from ras.errors import InputError
from ras.filesystem import LOCK_FILE, write_atomically
from ras.metrics.alert_calibration import AlertCalibration
from ras.metrics.pareto_front import ParetoFront
from ras.metrics.result_source import ResultSourceReport
from ras.models.actor_critic import Actor
from ras.models.fitted_models import FittedModels
from ras.models.path_reference import build_path_reference
from ras.models.patient_model import PatientModel
from ras.models.predictor import Predictor
from ras.models.reference import ReferenceEnsemble
from ras.storage import run_format
from ras.storage.manifest_codec import (
    decode_point,
    decode_result_source,
    decode_skill,
    encode_point,
    encode_result_source,
    encode_skill,
)
from ras.storage.migrations import get_format_version, migrate_manifest, migrate_settings
from ras.storage.run import DataProvenance, Run
from ras.storage.run_format import FORMAT_VERSION, MANIFEST_FILE, SETTINGS_FILE, WEIGHTS_FILE, Manifest


def save_run(run: Run) -> None:
    """Write the weights, and then the manifest. The directory must already hold the settings."""
    stored_prefixes = {key: name for name, key in run_format.TENSOR_PREFIXES.items()}
    tensors = _rename_tensors(_group_networks(run.models, run.actor).state_dict(), stored_prefixes) | {
        run_format.SCALER_KNOTS_TENSOR: torch.from_numpy(run.models.scaler.knots),
        run_format.SCALER_SCORES_TENSOR: torch.from_numpy(run.models.scaler.scores),
        run_format.TIME_ONLY_RISK_TENSOR: torch.from_numpy(run.time_only_risk),
    }
    if run.alerts.event_count:
        tensors[run_format.ALERT_THRESHOLDS_TENSOR] = torch.from_numpy(run.alerts.thresholds)
        tensors[run_format.FALSE_ALERT_RATES_TENSOR] = torch.from_numpy(run.alerts.false_alert_rates)
    weights = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
    write_atomically(run.directory / WEIGHTS_FILE, weights)
    manifest: Manifest = {
        "format": 5,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "rules_sha256": _hash_rules(run.directory),
        "data": {
            "fingerprint": run.data.fingerprint,
            "training_patients": run.data.training_patients,
            "validation_patients": run.data.validation_patients,
        },
        "front": {"points": list(map(encode_point, run.front.points)), "weights": run.front.weights},
        "plausible_ranges": run.plausible_ranges,
        "skill": encode_skill(run.skill) if run.skill else None,
        "calibration_events": run.alerts.event_count,
        "result_source": encode_result_source(source) if (source := run.models.result_source) else None,
    }
    write_json(run.directory / MANIFEST_FILE, manifest)


def open_run(path: str | Path) -> Run:
    """Load a finished run of any released format, on the CPU.

    Raises:
        InputError: The run is missing, unfinished, damaged, or from a later release.
    """
    directory = expand_user_path(path)
    if not directory.is_dir():
        raise InputError(f"there is no run directory {directory}")
    if missing := [
        name for name in (SETTINGS_FILE, WEIGHTS_FILE, MANIFEST_FILE) if not (directory / name).is_file()
    ]:
        hint = "; `ras train` continues it, given resume=true" if (directory / LOCK_FILE).exists() else ""
        raise InputError(f"{directory} is not a finished run: it has no {' and no '.join(missing)}{hint}")
    manifest, settings = (
        _read_migrated(directory / MANIFEST_FILE, Manifest, migrate_manifest),
        read_settings(directory),
    )
    weights = (directory / WEIGHTS_FILE).read_bytes()
    if hashlib.sha256(weights).hexdigest() != manifest["weights_sha256"]:
        raise InputError(
            f"{directory / WEIGHTS_FILE} is damaged: its checksum is not the one in {MANIFEST_FILE}"
        )
    if _hash_rules(directory) != manifest["rules_sha256"]:
        raise InputError(f"{directory / SETTINGS_FILE} is damaged: env is not what the run was trained on")
    if None in (settings.reference.width, settings.predictor.width, settings.policy.width):
        raise InputError(f"{directory / SETTINGS_FILE} is damaged: a width is missing")

    tensors = safetensors.torch.load(weights)
    scaler = Scaler(
        tensors.pop(run_format.SCALER_KNOTS_TENSOR).numpy(),
        tensors.pop(run_format.SCALER_SCORES_TENSOR).numpy(),
    )
    time_only_risk = tensors.pop(run_format.TIME_ONLY_RISK_TENSOR).numpy()
    alerts = _decode_alerts(tensors, manifest["calibration_events"])
    result_source = decode_result_source(manifest["result_source"]) if manifest["result_source"] else None
    models, actor = _build_networks(settings, scaler, result_source)
    try:
        networks = _group_networks(models, actor).float().requires_grad_(False)
        networks.load_state_dict(_rename_tensors(tensors, run_format.TENSOR_PREFIXES))
    except RuntimeError:
        raise InputError(f"{directory} is damaged: {SETTINGS_FILE} does not describe its weights") from None
    data, front = manifest["data"], manifest["front"]
    return Run(
        directory,
        settings,
        DataProvenance(data["fingerprint"], data["training_patients"], data["validation_patients"]),
        models,
        actor,
        ParetoFront(tuple(map(decode_point, front["points"])), front["weights"]),
        time_only_risk,
        manifest["plausible_ranges"],
        decode_skill(manifest["skill"]) if manifest["skill"] else None,
        alerts,
    )


def write_settings(directory: Path, settings: TrainSettings) -> None:
    content = pydantic.TypeAdapter(TrainSettings).dump_python(settings, mode="json")
    write_json(directory / SETTINGS_FILE, {"format": FORMAT_VERSION} | content)


def read_settings(directory: Path) -> TrainSettings:
    return _read_migrated(directory / SETTINGS_FILE, TrainSettings, migrate_settings)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


def read_versioned_json(path: Path) -> tuple[dict[str, Any], int]:
    """Return the JSON object at `path`, and its format version.

    Raises:
        InputError: The file is damaged, or has a format that this release cannot read.
    """
    try:
        content = pydantic.TypeAdapter(dict[str, Any]).validate_json(path.read_bytes())
    except pydantic.ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}") from None
    return content, get_format_version(content, path)


def _read_migrated[Schema](
    path: Path, schema: type[Schema], migrate: Callable[[dict[str, Any], int], dict[str, Any]]
) -> Schema:
    content, version = read_versioned_json(path)
    try:
        return validate_settings(schema, migrate(content, version))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _build_networks(
    settings: TrainSettings, scaler: Scaler, result_source: ResultSourceReport | None
) -> tuple[FittedModels, Actor]:
    rules = settings.env
    with torch.random.fork_rng([]):  # initialisation must not consume the caller's random numbers
        reference = ReferenceEnsemble(rules, settings.reference.resolved_width, settings.reference.members)
        predictor = Predictor(rules, settings.predictor.resolved_width)
        actor = Actor(
            rules,
            settings.method.get_waits(rules),
            predictor.observation_size,
            settings.policy.resolved_width,
        )
        has_patient_model = result_source is not None and result_source.source == "model"
        models = FittedModels(
            scaler=scaler,
            reference=reference,
            predictor=predictor,
            patient_model=PatientModel(len(rules.columns), settings.patient_model)
            if has_patient_model
            else None,
            path_reference=build_path_reference(rules) if result_source and result_source.trust else None,
            result_source=result_source,
        )
    return models, actor


def _group_networks(models: FittedModels, actor: Actor) -> nn.Module:
    networks = {"reference": models.reference, "predictor": models.predictor, "actor": actor}
    optional = {"patient_model": models.patient_model, "path_reference": models.path_reference}
    return nn.ModuleDict({name: network for name, network in (networks | optional).items() if network})


def _rename_tensors(tensors: Mapping[str, Tensor], prefixes: Mapping[str, str]) -> dict[str, Tensor]:
    """Replace each name's prefix; a tensor that the format does not list is an error."""
    renamed = {}
    for name, tensor in tensors.items():
        [prefix] = filter(name.startswith, prefixes)
        renamed[prefixes[prefix] + name.removeprefix(prefix)] = tensor
    return renamed


def _decode_alerts(tensors: dict[str, Tensor], event_count: int) -> AlertCalibration:
    """Remove the calibration's tensors from `tensors`, if it has them."""
    names = run_format.ALERT_THRESHOLDS_TENSOR, run_format.FALSE_ALERT_RATES_TENSOR
    if names[0] not in tensors:
        return AlertCalibration()
    return AlertCalibration(event_count, *(tensors.pop(name).numpy() for name in names))


def _hash_rules(directory: Path) -> str:
    """The weights cannot show that a price or the horizon was edited. Only the data's path may change."""
    env = json.loads((directory / SETTINGS_FILE).read_bytes())["env"] | {"data": None}
    return hashlib.sha256(json.dumps(env).encode()).hexdigest()
