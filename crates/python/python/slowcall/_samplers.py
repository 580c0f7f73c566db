"""What "worst" can mean for a native function. None of them takes the GIL."""

from ._native import Sampler


def WallClock() -> Sampler:
    """Elapsed nanoseconds."""
    return Sampler("wall")


def Cycles() -> Sampler:
    """Elapsed ticks of the CPU's counter."""
    return Sampler("cycles")


def ThreadCpu() -> Sampler:
    """The calling thread's CPU time, in nanoseconds."""
    return Sampler("cpu")


def UserTime(tid: int | None = None) -> Sampler:
    """Nanoseconds in user mode, of the calling thread or of the one with this native id."""
    return Sampler("user" if tid is None else f"user:{tid}")


def BusyCycles() -> Sampler:
    """The calling thread's cycles on a CPU: from a hardware counter, or else derived from its CPU time."""
    return Sampler("busy-cycles")


def PageFaults() -> Sampler:
    """The calling thread's page faults."""
    return Sampler("page-faults")


def MallocCount() -> Sampler:
    """The calling thread's calls of the C allocator."""
    return Sampler("mallocs")


def MallocBytes() -> Sampler:
    """The bytes that those asked for."""
    return Sampler("malloc-bytes")


def CallCount(*functions: str | int) -> Sampler:
    """The calling thread's calls of these native functions, each a pattern or an address."""
    return Sampler._counting(list(functions))
