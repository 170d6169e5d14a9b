"""`ras benchmark`: its console output. Slow imports wait until the settings are valid."""

from collections.abc import Sequence

from ras.cli.train import MULTIRUN_FLAGS


def run_benchmark(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_benchmark_settings, split_launcher_overrides

    benchmark_overrides, launcher = split_launcher_overrides(
        [override for override in overrides if override not in MULTIRUN_FLAGS]
    )
    settings = compose_benchmark_settings(benchmark_overrides)

    from ras.reporting.benchmark_report import format_headline
    from ras.workflows.benchmark.command import Benchmark

    benchmark = Benchmark(settings, trains_locally=not launcher)
    if settings.only is not None:
        benchmark.run_seed(settings.only)
        return
    analysis, report = benchmark.run(benchmark_overrides, launcher)
    print(f"\n{format_headline(analysis)}\n\nThe report is at {report.absolute()}")
