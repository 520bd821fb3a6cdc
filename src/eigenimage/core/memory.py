"""How much memory this process may still take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

NEGLIGIBLE_BYTES = 2**26
"""A smaller job is not checked, which spares it the import of psutil."""
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
"""The limit, the use and the cache that can be dropped, by controller: version 2 names none."""


def require_memory(size: int, purpose: str, advice: str) -> None:
    """Refuse a job before it allocates `size` bytes that it cannot have."""
    if size < NEGLIGIBLE_BYTES:
        return
    import psutil

    own = psutil.Process().memory_info().rss
    free = min(psutil.virtual_memory().available, *_cgroup_room(), _slurm_limit() - own)
    if size > free:
        raise MemoryError(
            f"{purpose} would need {size / 1e9:,.2f} GB of memory, "
            f"but {max(free, 0) / 1e9:,.2f} GB is free for this process. {advice}"
        )


def _cgroup_room() -> Iterator[int]:
    """What each limited group around this process, such as a container, has left."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents) if controller in _CGROUP_FILES else ():
            limit, used, cache = _CGROUP_FILES[controller]
            place = CGROUPS / controller / folder
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                room = int((place / limit).read_text()) - int((place / used).read_text())
                statistics = dict(map(str.split, (place / "memory.stat").read_text().splitlines()))
                yield room + int(statistics.get(cache, 0))


def _slurm_limit() -> float:
    """A cluster may enforce this by polling, with no cgroup. 0 means the whole node."""
    node, cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit in ("NODE", "CPU"))
    return 2**20 * (node or cpu * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))) or float("inf")
