import pytest
from hydra.core.config_store import ConfigStore
from hydra.version import VersionBase

from ras.config.compose import compose_train_settings


@pytest.mark.parametrize(
    "path", ["my runs/a,b=c", "007", "it's (new)", r"C:\runs\é", "~old", "${HOME}", "[old] a"]
)
def test_path_override_is_kept_verbatim(path):
    assert compose_train_settings([f"out={path}"]).out == path


def test_compose_preserves_the_global_hydra_state(monkeypatch):
    store = ConfigStore.instance()
    monkeypatch.setitem(store.repo, "env", {})
    monkeypatch.setattr(VersionBase.instance(), "version_base", "the caller's")
    store.store(group="env", name="cartpole", node={})
    assert compose_train_settings(["env=pbc", "env.categories.edema=[0,0.5,1]"]).env.categories == {
        "edema": ("0", "0.5", "1")
    }
    assert (store.list("env"), VersionBase.instance().version_base) == (["cartpole.yaml"], "the caller's")
