"""Composing typed settings from the defaults and `key=value` overrides, with Hydra.

Every function raises `InputError` for an unknown key or an invalid value.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, OverrideParseException
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import TypeAdapter

from ras.config.benchmark import BenchmarkSettings
from ras.config.check import CheckSettings
from ras.config.cohort_definition import read_definition, read_yaml
from ras.config.evaluate import EvaluateSettings
from ras.config.explore import ExploreSettings
from ras.config.labels import CurveSettings, NextSettings, OpinionSettings
from ras.config.overrides import (
    NAMED_MAPPINGS,
    escape_config,
    escape_override,
    iterate_strings,
    unescape_config,
)
from ras.config.paths import CONFIG_DIRECTORY, ENV_FILES, METHOD_FILES
from ras.config.recommend import RecommendSettings
from ras.config.schema import EnvChoice, validate_settings
from ras.config.train import TrainSettings
from ras.errors import InputError, require_extra

CUSTOM_ENV_NAME = "records"  # the name of the environment that `env.file` describes
GROUPS = {"env": sorted([*ENV_FILES, CUSTOM_ENV_NAME]), "method": list(METHOD_FILES)}
LAUNCHERS = {  # with the plugin that each needs
    **dict.fromkeys(("cores", "joblib"), "joblib"),
    **dict.fromkeys(("slurm", "slurm_gpu", "submitit_slurm", "submitit_local"), "submitit"),
}


def compose_train_settings(overrides: Sequence[str] = (), env: dict[str, Any] | None = None) -> TrainSettings:
    """`env` is a cohort definition that replaces the `env=` override."""
    return validate_settings(TrainSettings, _compose_with_env("train", overrides, env))


def compose_check_settings(overrides: Sequence[str] = ()) -> CheckSettings:
    if any(override.startswith("env") for override in overrides):
        return validate_settings(CheckSettings, _compose_with_env("check", overrides))
    return validate_settings(CheckSettings, _compose_checked("check", overrides) | {"env": None})


def compose_recommend_settings(overrides: Sequence[str] = ()) -> RecommendSettings:
    return validate_settings(RecommendSettings, _compose_checked("recommend", overrides))


def compose_evaluate_settings(overrides: Sequence[str] = ()) -> EvaluateSettings:
    return validate_settings(EvaluateSettings, _compose_checked("evaluate", overrides))


def compose_next_settings(overrides: Sequence[str] = (), keys: dict[str, Any] | None = None) -> NextSettings:
    return validate_settings(
        NextSettings, _compose_checked("labels-next", overrides) | _convert_python_keys(keys)
    )


def compose_explore_settings(
    overrides: Sequence[str] = (), keys: dict[str, Any] | None = None
) -> ExploreSettings:
    return validate_settings(
        ExploreSettings, _compose_checked("explore", overrides) | _convert_python_keys(keys)
    )


def compose_curve_settings(overrides: Sequence[str] = ()) -> CurveSettings:
    return validate_settings(CurveSettings, _compose_checked("labels-curve", overrides))


def compose_opinion_settings(overrides: Sequence[str] = ()) -> OpinionSettings:
    return validate_settings(OpinionSettings, _compose_checked("labels-opinions", overrides))


def compose_benchmark_settings(overrides: Sequence[str] = ()) -> BenchmarkSettings:
    """Apply the benchmark's keys to the environment's protocol, and all other keys to `ras train`."""
    defaults, benchmark_overrides, train_overrides = _compose("benchmark", []), list[str](), list[str]()
    for override in overrides:
        key = override.partition("=")[0]
        if (section := key.split(".")[0]) in ("seed", "method"):
            raise InputError(f"{override}: a benchmark varies the {section} itself; use {section}s=[...]")
        if key == "resume":  # a benchmark always does
            continue
        (benchmark_overrides if key in defaults else train_overrides).append(override)
    name, _ = _select_env(train_overrides)
    _compose_with_env("train", train_overrides, other_defaults=defaults)
    protocol = [f"protocol={name}"] if (CONFIG_DIRECTORY / "protocol" / f"{name}.yaml").exists() else []
    values = _compose("benchmark", [*protocol, *benchmark_overrides])
    training = values.pop("training")
    if not isinstance(training, list):
        raise InputError(f"training={training}: input should be a list, written as [a,b]")
    return validate_settings(
        BenchmarkSettings, values | {"train": compose_train_settings([*map(str, training), *train_overrides])}
    )


def split_launcher_overrides(overrides: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the command's overrides, and the validated overrides of Hydra's launcher."""
    launcher = [
        override
        for override in overrides
        if override.lstrip("+").startswith(("hydra/launcher=", "hydra.launcher."))
    ]
    if launcher:
        name = dict(override.partition("=")[::2] for override in launcher).get("hydra/launcher", "")
        if name not in LAUNCHERS:
            raise InputError(f"hydra/launcher={name}: choose from {', '.join(LAUNCHERS)}")
        plugin = ["hydra_plugins", f"hydra_plugins.hydra_{LAUNCHERS[name]}_launcher"]
        require_extra(LAUNCHERS[name], f"hydra/launcher={name}", plugin)
        if "slurm" in name and not shutil.which("srun"):
            raise InputError(f"hydra/launcher={name}: there is no Slurm here; try cores or submitit_local")
        _compose("jobs", launcher)
    return [override for override in overrides if override not in launcher], launcher


@contextmanager
def compose_launcher_config(
    overrides: Sequence[str], log_directory: Path
) -> Iterator[tuple[DictConfig, ConfigLoader]]:
    with _use_hydra():
        launcher_overrides = [*overrides, escape_override(f"hydra.sweep.dir={log_directory.absolute()}")]
        yield (
            compose("jobs", launcher_overrides, return_hydra_config=True),
            GlobalHydra.instance().config_loader(),
        )


def _convert_python_keys(keys: dict[str, Any] | None) -> dict[str, Any]:
    return {key: str(value) if isinstance(value, Path) else value for key, value in (keys or {}).items()}


def _compose_checked(config_name: str, overrides: Sequence[str]) -> Any:
    _require_known_keys(overrides, _compose(config_name, []))
    return _compose(config_name, overrides)


def _compose_with_env(
    config_name: str,
    overrides: Sequence[str],
    env: dict[str, Any] | None = None,
    other_defaults: dict[str, Any] | None = None,
) -> Any:
    """`other_defaults` are further settings to suggest for a misspelt key."""
    env = _select_env(overrides)[1] if env is None else env
    overrides = [override for override in overrides if override.partition("=")[0] not in ("env", "env.file")]
    if overrides:
        # Keys that the file omits can be set too; values derived from them are computed afterwards.
        validated_env = validate_settings(EnvChoice, {"env": env}).env
        env_defaults = TypeAdapter(type(validated_env)).dump_python(validated_env, mode="json")
        if isinstance(env.get("records"), dict):
            env_defaults["records"] = env_defaults["records"][0]
        _require_known_keys(
            overrides, (other_defaults or {}) | _compose(config_name, [], env) | {"env": env_defaults}
        )
    forced_overrides = [
        f"++{override}" if override.startswith("env.") else override for override in overrides
    ]
    return _compose(config_name, forced_overrides, env)


def _select_env(overrides: Sequence[str]) -> tuple[str, dict[str, Any]]:
    values = {key: value for key, _, value in (override.partition("=") for override in overrides)}
    for group, names in GROUPS.items():
        if group in values and values[group] not in names:
            raise InputError(f"{group}={values[group]}: choose from {', '.join(names)}")
    name = values.get("env", CUSTOM_ENV_NAME if "env.file" in values else "synthetic")
    if (name == CUSTOM_ENV_NAME) != ("env.file" in values):
        raise InputError("your own cohort is written env=records env.file=FILE.yaml")
    if name == CUSTOM_ENV_NAME:
        return name, read_definition(values["env.file"].strip("'\""))
    return name, {"name": name} | read_yaml(ENV_FILES[name])


def _compose(config_name: str, overrides: Sequence[str], env: dict[str, Any] | None = None) -> Any:
    with _use_hydra():
        if env is not None:
            ConfigStore.instance().store(group="env", name="chosen", node=escape_config(env))
            overrides = ["env=chosen", *overrides]
        names = set(iterate_strings(env))
        config = compose(config_name, [escape_override(override, names) for override in overrides])
        return unescape_config(OmegaConf.to_container(config, resolve=True))


@contextmanager
def _use_hydra() -> Iterator[None]:
    """Initialise Hydra on conf/ and convert its errors. Restore the state of a calling Hydra application."""
    context, version, store = GlobalHydra.instance(), VersionBase.instance(), ConfigStore.instance().repo
    saved_state = context.hydra, version.version_base
    saved_env_group = {"env": store.pop("env")} if "env" in store else {}
    context.clear()
    try:
        with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
            yield
    except OverrideParseException as error:
        override = unescape_config(error.override)
        raise InputError(f"cannot read {override}: write key=value, or key=[a,b] for a list") from None
    except (HydraException, OmegaConfBaseException) as error:
        reason = unescape_config(str(error).splitlines()[0])
        hint = "; write a list as [a,b], or for a sweep of `ras train` add --multirun"
        raise InputError(reason + hint * reason.startswith("Ambiguous value")) from None
    finally:
        GlobalHydra.instance().hydra, version.version_base = saved_state
        store.pop("env", None)
        store.update(saved_env_group)


def _require_known_keys(overrides: Sequence[str], defaults: dict[str, Any]) -> None:
    known_keys = list(_iterate_dotted_keys(defaults))
    for override in overrides:
        key, separator, _ = override.partition("=")
        if key.startswith(("+", "~")):
            continue
        if not separator or key.startswith("-"):
            raise InputError(
                f"cannot read {override}: settings are written as key=value, in quotes if they hold a space"
            )
        if key not in known_keys and not key.startswith(NAMED_MAPPINGS):
            suggestions = [name for name in known_keys if name.endswith(f".{key}")] or get_close_matches(
                key, known_keys, 1
            )
            hint = f"did you mean {' or '.join(suggestions)}?" if suggestions else "--help lists them"
            raise InputError(f"there is no setting {key}; {hint}")


def _iterate_dotted_keys(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _iterate_dotted_keys(value, f"{prefix}{key}.")
