"""Memory checks that reject a task before it exhausts the machine."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from ras.errors import InputError

PROCESS_CGROUP_FILE, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def get_available_memory() -> int:
    """Return the bytes that this process may still allocate."""
    return int(min([psutil.virtual_memory().available, *_read_cgroup_headroom()]))


def _read_cgroup_headroom() -> Iterator[int]:
    """Yield the free bytes of this process's cgroup and of each ancestor that has a limit.

    psutil does not see the limit of a container or a Slurm job. All processes of a group count against it,
    but the kernel reclaims the group's page cache on demand.
    """
    with suppress(OSError, IndexError):
        cgroup = PurePosixPath(PROCESS_CGROUP_FILE.read_text().split("0::/")[1].strip())
        for directory in (CGROUP_ROOT / group for group in (cgroup, *cgroup.parents)):
            limit_file = directory / "memory.max"
            if limit_file.is_file() and (limit := limit_file.read_text().strip()) != "max":
                statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                page_cache = int(statistics["active_file"]) + int(statistics["inactive_file"])
                yield max(int(limit) - int((directory / "memory.current").read_text()) + page_cache, 0)


def require_memory(required_bytes: float, description: str, remedy: str) -> None:
    """Raise InputError, with `description` and `remedy`, if `required_bytes` are not available."""
    if required_bytes > (available_bytes := get_available_memory()):
        raise InputError(
            f"{description} would take about {required_bytes / 1e9:,.1f} GB of memory, "
            f"and {available_bytes / 1e9:,.1f} GB are free; {remedy}"
        )
