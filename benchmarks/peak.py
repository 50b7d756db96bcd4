"""The most memory that this process has held."""

import sys
from pathlib import Path


def peak_megabytes() -> float:
    if sys.platform == "win32":
        import psutil  # comes with ipykernel

        return psutil.Process().memory_info().peak_wset / 1e6
    if sys.platform == "linux":  # there ru_maxrss starts at the parent process's figure
        status = Path("/proc/self/status").read_text(encoding="utf-8")
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
