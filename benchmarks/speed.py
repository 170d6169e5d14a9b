"""Print Markdown tables of the time and peak memory of the public calls, at 1 and 10 times the default size.

python benchmarks/speed.py [synthetic] [icu] [peer] [gpu]     # by default, all but gpu

Linux only. This script imports no large library, because a child's peak RSS starts at its parent's.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BENCHMARK_DIRECTORY = Path(__file__).parent
PROBES_PATH = BENCHMARK_DIRECTORY / "probes.py"
DATA_DIRECTORY = Path(os.environ.get("RAS_DATA", BENCHMARK_DIRECTORY.parents[1] / "shared" / "data"))
PATIENT_COUNT, ENV_COUNT = 20_000, 1024


class Measurement(NamedTuple):
    seconds: float
    peak_kib: int

    def __str__(self) -> str:
        duration = f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{1000 * self.seconds:.2g} ms"
        return f"{duration}, {self.peak_kib * 1024 / 1e9:.2f} GB"


Measurements = dict[str, Measurement]


def measure_python(*arguments: object, process_name: str = "") -> Measurements:
    """Return the measurements that a Python subprocess prints, and its total under `process_name`, if set."""
    start_time = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        rows = [json.loads(line) for line in process.stdout if line.startswith(b'["')]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, arguments))}")
    total = (
        {process_name: Measurement(time.perf_counter() - start_time, usage.ru_maxrss)} if process_name else {}
    )
    return total | {name: Measurement(*values) for name, *values in rows}


def measure_training(run_directory: Path, *overrides: str) -> Measurements:
    return measure_python(
        PROBES_PATH, "train", *overrides, f"out={run_directory}", process_name="`ras train`"
    )


def measure_public_calls(run_directory: Path, scale: int, *overrides: str) -> Measurements:
    def run_probe(probe: str, *arguments: object) -> Measurements:
        return measure_python(PROBES_PATH, probe, run_directory, *arguments)

    return (
        measure_python("-m", "ras", "--help", process_name="`ras --help`")
        | measure_training(run_directory, "device=cpu", *overrides)
        | measure_python(PROBES_PATH, "evaluate", f"run={run_directory}", process_name="`ras evaluate`")
        | run_probe("recommend", "`recommend`, 1 patient", scale)
        | run_probe("recommend", "`recommend`, 10,000 patients", 10_000 * scale)
        | run_probe("step", "Gymnasium step, single")
        | run_probe("step", f"Gymnasium step, vector of {ENV_COUNT:,}", ENV_COUNT * scale)
    )


def print_table(columns: dict[str, Measurements]) -> None:
    """Print `columns`, and the ratio of each later column to the first."""
    base_column, *other_columns = columns.values()
    header = ["call", *columns, *["ratio"] * len(other_columns)]
    rows = [header, ["---"] * len(header)]
    for name, base in base_column.items():
        measurements = [column[name] for column in other_columns]
        ratios = [
            f"{seconds / base.seconds:.1f}, {peak_kib / base.peak_kib:.1f}"
            for seconds, peak_kib in measurements
        ]
        rows.append([name, base, *measurements, *ratios])
    print("", *(f"| {' | '.join(map(str, row))} |" for row in rows), sep="\n", flush=True)


def benchmark_synthetic(directory: Path) -> None:
    def measure_scale(scale: int) -> Measurements:
        sizes = (f"env.{key}={PATIENT_COUNT * scale}" for key in ("patients", "test_patients"))
        return measure_public_calls(directory / str(scale), scale, "env=synthetic", *sizes)

    print_table(
        {f"{PATIENT_COUNT:,} patients": measure_scale(1), "ten times the patients": measure_scale(10)}
    )
    subprocess.run([sys.executable, PROBES_PATH, "scaling", directory / "1"], check=True)


def benchmark_icu(directory: Path) -> None:
    if (data_directory := DATA_DIRECTORY / "physionet2012").is_dir():
        overrides = "env=physionet2012", f"env.data={data_directory}"
        print_table({"PhysioNet 2012": measure_public_calls(directory, 1, *overrides)})
    else:
        print(f"\nSkipping icu: {data_directory} does not exist; set RAS_DATA.")


def benchmark_recurrent_ppo(directory: Path) -> None:
    measure_training(directory, "env=synthetic", "device=cpu")
    subprocess.run([sys.executable, BENCHMARK_DIRECTORY / "race.py", directory], check=True)


def benchmark_gpu(directory: Path) -> None:
    print_table(
        {
            device: measure_training(directory / device, "env=synthetic", f"device={device}")
            for device in ("cuda", "cpu")
        }
    )


BENCHMARKS = {
    "synthetic": benchmark_synthetic,
    "icu": benchmark_icu,
    "peer": benchmark_recurrent_ppo,
    "gpu": benchmark_gpu,
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(BENCHMARKS):
        raise SystemExit(__doc__)
    for name in sys.argv[1:] or ("synthetic", "icu", "peer"):
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[name](Path(temporary_directory))
