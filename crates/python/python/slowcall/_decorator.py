"""The decorator: what it accepts, and how it describes a call."""

import functools
import inspect
import string
from collections.abc import Callable
from typing import Any

from . import _native
from ._wrapper import Parameters, is_wrapper, wrap


def decorate(
    profiler: _native.FrameProfiler, target: Any, name: str | None, describe: str | Callable[..., str] | None
) -> Any:
    decorator = functools.partial(decorate, profiler, name=name, describe=describe)
    if target is None:
        return decorator
    if isinstance(target, (staticmethod, classmethod)):
        method = type(target)(decorator(target.__func__))
        vars(method).update(vars(target))
        return method
    if isinstance(target, functools.cached_property):
        return type(target)(decorator(target.func))
    if isinstance(target, property):
        return _decorate_property(target, decorator)
    if not callable(target):
        raise TypeError("profile takes a function; to name the frame, write @profile(name=...)")

    parameters = Parameters.of(target)
    words = None
    if describe is not None:
        if isinstance(describe, str):
            describe = _formatter(target, describe)
        elif not _takes_the_same(describe, target):
            # It must get the arguments just as they were passed: by position or by name, and with no default added.
            parameters = Parameters()
        words = functools.partial(_describe_values, describe, parameters)
    name = name or str(getattr(target, "__qualname__", None) or repr(target))
    return wrap(target, parameters, _native.Decoration(profiler, name, words), is_described=words is not None)


def _decorate_property(target: property, decorator: Callable[[Any], Any]) -> property:
    """An accessor that is decorated already stays as it is, since `@name.setter` brings the getter along."""
    if target.fget and not is_wrapper(target.fget):
        target = target.getter(decorator(target.fget))
    if target.fset and not is_wrapper(target.fset):
        target = target.setter(decorator(target.fset))
    if target.fdel and not is_wrapper(target.fdel):
        target = target.deleter(decorator(target.fdel))
    return target


def _takes_the_same(describe: Callable[..., str], function: Callable[..., Any]) -> bool:
    has_defaults = getattr(function, "__defaults__", None) or getattr(function, "__kwdefaults__", None)
    return not has_defaults and Parameters.of(describe) == Parameters.of(function)


def _describe_values(describe: Callable[..., str], parameters: Parameters, values: tuple[Any, ...]) -> str:
    args, kwargs = parameters.arguments(values)
    return describe(*args, **kwargs)


def _formatter(function: Callable[..., Any], template: str) -> Callable[..., str]:
    signature = inspect.signature(function)
    for _, field, _, _ in string.Formatter().parse(template):
        if field is not None and field.partition(".")[0].partition("[")[0] not in signature.parameters:
            raise ValueError(f"describe names {{{field}}}, but the parameters are {', '.join(signature.parameters)}")

    def describe(*args: Any, **kwargs: Any) -> str:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return template.format_map(bound.arguments)

    return describe
