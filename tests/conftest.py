import os
from pathlib import Path

import pytest
import torch
from builders import FAST_OVERRIDES, write_physionet2012_files
from hypothesis import settings

from ras.cli.main import main

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shared_data():
    """The directory of the real data sets: RAS_DATA, or ../shared/data."""
    directory = Path(os.environ.get("RAS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (directory / "physionet2012").is_dir():
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test(f"no physionet2012 in {directory}; set RAS_DATA")
    return directory


@pytest.fixture(scope="session")
def synthetic_run(tmp_path_factory):
    """A run with just enough updates for its actions to differ between patients."""
    run_directory = tmp_path_factory.mktemp("runs") / "synthetic"
    sizes = ["env.patients=3000", "env.test_patients=1000"]
    updates = ["reference.updates=400", "predictor.updates=150", "policy.updates=40", "policy.patients=32"]
    assert main(["train", *FAST_OVERRIDES, *sizes, *updates, f"out={run_directory}"]) == 0
    return run_directory


@pytest.fixture(scope="session")
def challenge(tmp_path_factory):
    """A directory of synthetic files in the layout of PhysioNet 2012."""
    return write_physionet2012_files(tmp_path_factory.mktemp("challenge"))


@pytest.fixture(scope="session")
def recorded_run(tmp_path_factory, challenge):
    run_directory = tmp_path_factory.mktemp("runs") / "recorded"
    overrides = ["env=physionet2012", f"env.data={challenge}", *FAST_OVERRIDES]
    assert main(["train", *overrides, f"out={run_directory}"]) == 0
    return run_directory
