"""Times `ras check` on long tables beside pandas, each in a new process, with CPU time and peak memory.

python benchmarks/reading.py [--rows N] [--large-rows N] [--large-format csv|parquet] [--baseline CHECKOUT]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from long_table import write_long_table

ROOT = Path(__file__).resolve().parents[1]


def measure_process(label, arguments, checkout=ROOT):
    """Run Python with `arguments`, print its resource use, and return its wall time and CPU time."""
    start = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=checkout, env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{label} failed")
    wall_time, cpu_time = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{label:<58}{wall_time:7.1f} s wall{cpu_time:7.1f} s CPU{peak_bytes / 1e9:7.2f} GB", flush=True)
    return wall_time, cpu_time


def measure_check(label, directory, file_format, checkout=ROOT):
    arguments = ["-m", "ras", "check", "env=records", f"env.file={directory / file_format}.yaml"]
    return measure_process(label, arguments, checkout)


def print_ratio(label, times, other_times):
    wall_ratio, cpu_ratio = (first / second for first, second in zip(times, other_times, strict=True))
    print(f"  {label}: {wall_ratio:.1f}× wall, {cpu_ratio:.1f}× CPU", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000_000, help="all named by the cohort; 0 skips")
    parser.add_argument("--large-rows", type=int, default=100_000_000, help="a tenth named; 0 skips")
    parser.add_argument("--large-format", choices=["csv", "parquet"], default="parquet")
    parser.add_argument("--baseline", type=Path, help="a checkout of another commit, timed on --rows too")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if arguments.rows:
            write_long_table(directory, arguments.rows)
        for file_format in ("csv", "parquet") if arguments.rows else ():
            label = f"{arguments.rows:,} rows of {file_format}"
            times = measure_check(f"{label}: ras check", directory, file_format)
            code = f"import pandas; pandas.read_{file_format}({str(directory / f'rows.{file_format}')!r})"
            print_ratio("ras check / pandas", times, measure_process(f"{label}: pandas", ["-c", code]))
            if arguments.baseline:
                baseline_times = measure_check(
                    f"{label}: baseline", directory, file_format, arguments.baseline
                )
                print_ratio("baseline / ras check", baseline_times, times)
        for row_count in (arguments.large_rows // 4, arguments.large_rows) if arguments.large_rows else ():
            write_long_table(directory, row_count, [arguments.large_format], named_share=0.1)
            label = f"{row_count:,} rows of {arguments.large_format}, a tenth named: ras check"
            measure_check(label, directory, arguments.large_format)


if __name__ == "__main__":
    main()
