"""Migrations from each released format to the current one.

They work in memory; stored files stay as they are.
"""

from pathlib import Path
from typing import Any

from ras.errors import InputError
from ras.storage.env_migration import migrate_format_4_env
from ras.storage.run_format import FORMAT_VERSION

OLDEST_FORMAT_VERSION = 4
FORMAT_4_CLOSING_WEIGHT = 0.2  # the default of `policy.closing`

# The settings that format 4 lacks, with the values that its release used.
FORMAT_4_IMPLICIT_SETTINGS: dict[str, Any] = {
    "result_source": "replay",
    "reference": {
        "batch_size": 512,
        "candidates": 10,
        "min_penalty": 0.8,
        "max_penalty": 3.2,
        "members": 6,
        "rare_fraction": 0.04,
        "rare_oversampling": 5,
        "calibration_min_labels": 10_000,
        "calibration_prior": 10,
        "ridge_patients": 0,
        "ridge_variance": 2.0,
    },
    "predictor": {
        "batch_size": 256,
        "queries": 12,
        "validations": 6,
        "weight_decay": None,
        "error_head_weight": 0.03,
        "horizon_weight": 0.15,
        "joint_slowdown": 30,
    },
    "policy": {
        "minibatches": 8,
        "clip_range": 0.2,
        "gae_lambda": 0.8,
        "entropy_until": 0.8,
        "critic_width": 16,
        "prioritised_fraction": 0.6,
        "priority_update_rate": 0.3,
        "validations": 8,
        "validation_levels": 5,
        "validation_patients": 3200,
    },
    "patient_model": {  # unused under replay
        **{"knots": 9, "factors": 16, "components": 128, "residuals": 2, "updates": None, "batch_size": 128},
        **{"learning_rate": 0.03, "draws": 16, "failure_rate": 0.02, "min_patients": 100},
        **{"trust": None, "trust_standard_errors": 2.0},
    },
    "grid_search": {"patients": 768, "test_sets": 12, "min_price_factor": 0.45, "gain_tolerance": 0.001},
    "imitation": {
        "episodes": 4096,
        "updates": 200,
        "batch_size": 1024,
        "learning_rate": 0.005,
        "random_fraction": 0.25,
    },
    "front": {"levels": 101, "smoothing": 21, "patients": 20_000},
    "fallback_search": {"effort": 30, "budgets": 12, "min_lead": 1.0},
    "calibration": {"share": 0, "validation_patients": 400, "min_events": 29},
    "skill_significance": None,
}


def get_format_version(content: dict[str, Any], path: Path) -> int:
    """Return the format of a stored JSON object. Format 4's settings.json has no version.

    Raises:
        InputError: This release cannot read that format.
    """
    version = content.get("format", OLDEST_FORMAT_VERSION)
    if version not in range(OLDEST_FORMAT_VERSION, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {version}, and this ras reads formats {OLDEST_FORMAT_VERSION} to "
            f"{FORMAT_VERSION}; upgrade ras or train again"
        )
    return int(version)


def add_format_4_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the nested training `settings`, with those that format 4 lacks set to their values of then."""
    return settings | {
        key: settings.get(key, {}) | value if isinstance(value, dict) else value
        for key, value in FORMAT_4_IMPLICIT_SETTINGS.items()
    }


def migrate_settings(content: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the content of a run's settings.json in the current format, without the version."""
    if version == 4:
        content = add_format_4_settings(content) | {"env": migrate_format_4_env(content["env"])}
    return {key: value for key, value in content.items() if key != "format"}


def migrate_manifest(content: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the content of run.json in the current format."""
    if version == 4:
        content = content | {"format": 5, "plausible_ranges": {}, "skill": None, "calibration_events": 0}
        content |= {"result_source": None}
    return content
