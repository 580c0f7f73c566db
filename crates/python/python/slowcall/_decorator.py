"""The decorator. What runs on every call of a plain function is native."""

import functools
import inspect
import string
from collections.abc import Callable
from typing import Any

from . import _native

Describe = Callable[[tuple[Any, ...], dict[str, Any] | None], str]


def decorate(
    profiler: _native.FrameProfiler,
    function: Callable[..., Any] | None,
    name: str | None,
    describe: str | Callable[..., str] | None,
) -> Any:
    if function is None:
        return lambda function: decorate(profiler, function, name, describe)
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(profiler, function.__func__, name, describe))
    if not callable(function):
        raise TypeError("profile takes a function; to name the frame, write @profile(name=...)")
    frame = profiler.frame(name or str(getattr(function, "__qualname__", repr(function))))
    words = None if describe is None else _describer(function, describe)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await _native.Polled(frame, function(*args, **kwargs), words, args, kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        return (yield from _native.Polled(frame, function(*args, **kwargs), words, args, kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        inner = function(*args, **kwargs)
        call = _native.Polled(frame, None, words, args, kwargs)
        step = inner.asend(None)
        while True:
            try:
                item = await call.step(step)
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield item))
            except GeneratorExit:
                await call.step(inner.aclose())
                call.close()
                raise
            except BaseException as error:
                step = inner.athrow(error)

    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(coroutine)
    if inspect.isgeneratorfunction(function):
        return functools.wraps(function)(generator)
    if inspect.isasyncgenfunction(function):
        return functools.wraps(function)(async_generator)
    return functools.wraps(function)(_native.Profiled(frame, function, words))


def _describer(function: Callable[..., Any], describe: str | Callable[..., str]) -> Describe:
    if not isinstance(describe, str):
        return lambda args, kwargs: describe(*args, **(kwargs or {}))
    signature = inspect.signature(function)
    for _, field, _, _ in string.Formatter().parse(describe):
        if field is not None and field.partition(".")[0].partition("[")[0] not in signature.parameters:
            raise ValueError(f"describe names {{{field}}}, but the parameters are {', '.join(signature.parameters)}")

    def words(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> str:
        bound = signature.bind(*args, **(kwargs or {}))
        bound.apply_defaults()
        return describe.format_map(bound.arguments)

    return words
