"""Finds out which calls were slow, and why.

    import slowcall

    @slowcall.profile(describe="order={order.id}")
    def handle(order): ...

    with slowcall.frame("import-orders", describe=lambda: path):
        ...
    print(slowcall.frames.snapshot())

Under `slowcall run`, these global frames nest with hooked native functions in one profile.
"""

import gc

from . import _native
from ._native import CallPath, Frame, FrameProfiler, ManualClock, Profile

frames = FrameProfiler._global()
"""The global profiler, which `frame`, `profile`, `enter` and `leave` use."""
frame = frames.frame
profile = frames.profile
enter = frames.enter
leave = frames.leave


def show_garbage_collection(is_on: bool) -> None:
    """Whether a collection shows as a child frame, `<gc>`, of the frame that it interrupts. It does by default."""
    if _native.on_garbage_collection in gc.callbacks:
        gc.callbacks.remove(_native.on_garbage_collection)
    if is_on:
        gc.callbacks.append(_native.on_garbage_collection)


show_garbage_collection(True)

__all__ = [
    "CallPath",
    "Frame",
    "FrameProfiler",
    "ManualClock",
    "Profile",
    "enter",
    "frame",
    "frames",
    "leave",
    "profile",
    "show_garbage_collection",
]

if hasattr(_native, "Profiler"):
    from ._native import AlreadyInstrumented, CannotHook, Profiler, Sampler
    from ._samplers import (
        BusyCycles,
        CallCount,
        Cycles,
        MallocBytes,
        MallocCount,
        PageFaults,
        ThreadCpu,
        UserTime,
        WallClock,
    )

    __all__ += [
        "AlreadyInstrumented",
        "BusyCycles",
        "CallCount",
        "CannotHook",
        "Cycles",
        "MallocBytes",
        "MallocCount",
        "PageFaults",
        "Profiler",
        "Sampler",
        "ThreadCpu",
        "UserTime",
        "WallClock",
    ]
