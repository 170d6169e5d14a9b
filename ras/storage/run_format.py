"""The run format: every file name, JSON key and tensor name that a run directory stores.

Nothing here follows from a Python identifier, so code can be renamed freely. The keys of
settings.json are the documented settings. A change to any of these needs a new `FORMAT_VERSION`, a step in
migrations.py, and a fixture in tests/saved/.
"""

from typing import Annotated, Literal, TypedDict

from pydantic import Field, PositiveFloat, with_config

from ras.config.rules import STRICT

FORMAT_VERSION = 5

SETTINGS_FILE = "settings.json"
WEIGHTS_FILE = "weights.safetensors"
MANIFEST_FILE = "run.json"  # written last, so it marks a finished run
CHECKPOINT_FILE = "checkpoint.safetensors"
FOLD_DIRECTORY = "fold-{index}"

# From the prefix of a stored tensor's name to the prefix of its `state_dict` key.
TENSOR_PREFIXES = {
    "reference.input_weight": "reference.input_weight",
    "reference.input_bias": "reference.input_bias",
    "reference.output_weight": "reference.output_weight",
    "reference.output_bias": "reference.output_bias",
    "reference.bends": "reference.spline_slopes",
    "predictor.encoder.inputs.": "predictor.tracker.encoder.embedding.",
    "predictor.encoder.core.": "predictor.tracker.encoder.cell.",
    "predictor.free_weight": "predictor.free_weight",
    "predictor.results.": "predictor.skip_connection.",
    "predictor.course.": "predictor.forecast_mlp.",
    "predictor.output.": "predictor.output.",
    "path_reference.input_weight": "path_reference.input_weight",
    "path_reference.input_bias": "path_reference.input_bias",
    "path_reference.output_weight": "path_reference.output_weight",
    "path_reference.output_bias": "path_reference.output_bias",
    "path_reference.spline_slopes": "path_reference.spline_slopes",
    "patient_model.mean": "patient_model.mean",
    "patient_model.loadings": "patient_model.loadings",
    "patient_model.residual_loadings": "patient_model.residual_loadings",
    "patient_model.log_noise": "patient_model.log_noise",
    "patient_model.transform_slopes": "patient_model.transform_slopes",
    "patient_model.component_means": "patient_model.component_means",
    "patient_model.component_logits": "patient_model.component_logits",
    "patient_model.time_knots": "patient_model.time_knots",
    "patient_model.replicate_quantiles": "patient_model.replicate_quantiles",
    "actor.trunk.": "actor.trunk.",
    "actor.head.": "actor.head.",
    "actor.standardise.": "actor.normaliser.",
}
SCALER_KNOTS_TENSOR = "scaler.knots"
SCALER_SCORES_TENSOR = "scaler.scores"
TIME_ONLY_RISK_TENSOR = "clock"
# Both are [front point, miss rate], and absent if there are no calibration events.
ALERT_THRESHOLDS_TENSOR = "alerts.thresholds"
FALSE_ALERT_RATES_TENSOR = "alerts.false_alert_rates"


@with_config(STRICT)
class StoredProvenance(TypedDict):
    fingerprint: str
    training_patients: int
    validation_patients: int


@with_config(STRICT)
class StoredPoint(TypedDict):
    level: Annotated[float, Field(ge=0, le=1)] | None
    weight: float | None
    budget: float
    cost: float
    divergence: float
    averse_divergence: float
    plan: tuple[tuple[int, int], ...] | None


@with_config(STRICT)
class StoredFront(TypedDict):
    points: Annotated[list[StoredPoint], Field(min_length=1)]
    weights: tuple[PositiveFloat, PositiveFloat]


@with_config(STRICT)
class StoredSkill(TypedDict):
    patients: int
    auroc: float
    p_value: float
    significance: float
    log_loss: float
    time_only_log_loss: float


@with_config(STRICT)
class StoredVariableQuality(TypedDict):
    training_records: int
    hidden_values: int
    crps: float | None
    carry_forward_error: float | None
    coverage: float | None
    sparse_periods: tuple[tuple[float, float], ...]
    replayed: bool


@with_config(STRICT)
class StoredResultSource(TypedDict):
    source: str
    reason: str
    trust: float
    variables: dict[str, StoredVariableQuality]


@with_config(STRICT)
class Manifest(TypedDict):
    """The content of run.json."""

    format: Literal[5]
    weights_sha256: str
    rules_sha256: str  # of settings.json's `env`, apart from the data's path
    data: StoredProvenance
    front: StoredFront
    plausible_ranges: dict[str, tuple[float, float]]  # per numeric variable
    skill: StoredSkill | None
    calibration_events: int
    result_source: StoredResultSource | None  # null for simulated tasks and format 4
