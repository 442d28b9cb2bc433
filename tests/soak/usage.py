"""What a process holds, and whether it has gone back to where it began."""

import contextlib
from typing import NamedTuple

import psutil
from support import eventually


class Usage(NamedTuple):
    mib: int
    descriptors: int
    threads: int
    children: int


def usage_of(process):
    it = psutil.Process(process.pid)
    return Usage(it.memory_info().rss >> 20, it.num_fds(), it.num_threads(), len(it.children(recursive=True)))


def returns_to(before, process, role, spare_descriptors=0):
    """Waits for the process to hold no more than `before`, prints both, and gives what was not returned.

    `before` is taken after a warm-up, since pools and allocators keep what they once needed. Memory may still differ by
    a quarter and 16 MiB, because a collector chooses its own moment.
    """
    most = before._replace(mib=before.mib * 5 // 4 + 16, descriptors=before.descriptors + spare_descriptors)

    def excess():
        return [name for name, now, limit in zip(Usage._fields, usage_of(process), most, strict=True) if now > limit]

    with contextlib.suppress(AssertionError):
        eventually(lambda: not excess(), "resources to be returned", timeout=90)
    changes = zip(Usage._fields, before, usage_of(process), strict=True)
    print(f"  {role}: " + ", ".join(f"{name} {then} -> {now}" for name, then, now in changes), flush=True)
    return [f"{' '.join(process.command[:2])}: the {role} kept {name}" for name in excess()]
