"""Migration of a stored cohort definition, the `env` of a run's settings."""

from typing import Any


def migrate_format_4_env(env: dict[str, Any]) -> dict[str, Any]:
    """Return `env` with today's keys, so that the cohort is read as it was when the run was trained."""
    env = env | {"phase_features": None}
    if env.get("source") != "records":
        return env
    return env | {"outcome": env["outcome"] | {"competing": []}, "legacy_reading": True}
