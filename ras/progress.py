"""The progress bar of all long work."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def track_progress(name: str, count: int, transient: bool = False, start: int = 0) -> Iterable[int]:
    """Iterate from `start` to `count` with a bar; a `transient` one shows on terminals only."""
    bar = "{desc:<18}{percentage:3.0f}%|{bar:30}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]"
    return tqdm(
        range(start, count),
        name,
        total=count,
        initial=start,
        bar_format=bar,
        mininterval=0.5 if sys.stderr.isatty() else 20,  # a log keeps every line
        maxinterval=20,
        leave=not transient,
        disable=None if transient else False,
    )
