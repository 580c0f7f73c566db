"""Makes the function that takes a decorated one's place.

It is a real function with the parameters, defaults, globals and location of the original, so that nothing that
inspects it has to look through it. Passing each parameter on by name is also the quickest call that Python has, and
from 3.11 it uses no C stack.
"""

import ast
import functools
import inspect
import keyword
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any

from . import _native

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# How a wrapper shows in a traceback. `caller.rs` leaves it out of a worst call's stack by this name.
CODE_NAME = "<slowcall>"

# Python 3.11 alone runs a call with `*` or `**` on the C stack and any other call off it.
_STARS_USE_C_STACK = sys.version_info[:2] == (3, 11)
# A recursion within this limit fits on the C stack.
_SHALLOW_LIMIT = 5000
# The compiler turns a call with many more arguments into one with a `*`.
_MOST_SPELT_OUT = 14
# A wrapper has a call of its own for each number of extra arguments up to this.
_MOST_SPELT_OUT_IN_PLACE = 3

# In these templates `$` stands for a prefix that keeps a name apart from the function's parameters.
_PREFIX = "_slowcall_"
_FUNCTION = """
def wrapper({parameters}):
    return $end_call($begin_call($decoration, {values}), {call})
"""
_COROUTINE = """
async def wrapper({parameters}):
    return await $Polled($decoration, {call}, {values})
"""
_GENERATOR = """
def wrapper({parameters}):
    return (yield from $Polled($decoration, {call}, {values}))
"""
_ASYNC_GENERATOR = """
async def wrapper({parameters}):
    $inner = {call}
    $polled = $Polled($decoration, None, {values})
    $step = $first_step($inner)
    while True:
        try:
            $item = [await $polled.step($step)]
        except StopAsyncIteration:
            return
        try:
            $step = $inner.asend((yield $item.pop()))
        except GeneratorExit:
            await $polled.step($inner.aclose())
            $polled.close()
            raise
        except BaseException as $error:
            $step = $inner.athrow($error)
"""


@dataclass(frozen=True)
class Parameters:
    """The names of a wrapper's parameters. By default they take any arguments."""

    positional: tuple[str, ...] = ()
    positional_only_count: int = 0
    rest: str | None = "args"
    keyword_only: tuple[str, ...] = ()
    keywords: str | None = "kwargs"

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Parameters":
        """Those that its code takes, whatever signature it claims."""
        if type(function) is not FunctionType:
            return cls()
        code = function.__code__
        names = iter(code.co_varnames)
        positional = tuple(next(names) for _ in range(code.co_argcount))
        keyword_only = tuple(next(names) for _ in range(code.co_kwonlyargcount))
        rest = next(names) if code.co_flags & inspect.CO_VARARGS else None
        keywords = next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None
        parameters = cls(positional, code.co_posonlyargcount, rest, keyword_only, keywords)
        return parameters if all(map(_is_name, parameters.names())) else cls()

    def names(self) -> list[str]:
        return [name for name in (*self.positional, self.rest, *self.keyword_only, self.keywords) if name]

    def arguments(self, values: tuple[Any, ...]) -> Arguments:
        """The arguments of a call that gives the parameters these values."""
        value_of: dict[str | None, Any] = dict(zip(self.names(), values, strict=True))
        args = (*(value_of[name] for name in self.positional), *value_of.get(self.rest, ()))
        kwargs = {name: value_of[name] for name in self.keyword_only} | value_of.get(self.keywords, {})
        return args, kwargs

    def declaration(self) -> str:
        words = list(self.positional)
        if self.positional_only_count:
            words.insert(self.positional_only_count, "/")
        if self.rest or self.keyword_only:
            words.append(f"*{self.rest or ''}")
        return _listed(*words, *self.keyword_only, *_starred("**", self.keywords))

    def call(self) -> str:
        """An expression that passes them all on."""
        args = _listed(*self.positional, *_starred("*", self.rest))
        kwargs = _listed(*(f"{name}={name}" for name in self.keyword_only), *_starred("**", self.keywords))
        return f"$function({args}{kwargs})"

    def call_off_c_stack(self) -> str:
        """The same, without `*` and `**` where that is quicker, or where the recursion may be deep."""
        if not (_STARS_USE_C_STACK and (self.rest or self.keywords)):
            return self.call()
        choices = []
        named = _listed(*(f"{name}={name}" for name in self.keyword_only))
        for count in range(_MOST_SPELT_OUT_IN_PLACE + 1 if self.rest else 1):
            extras = [f"{self.rest}[{index}]" for index in range(count)]
            tests = [f"$len({self.rest}) == {count}" if count else f"not {self.rest}"] if self.rest else []
            tests += [f"not {self.keywords}"] if self.keywords else []
            choices.append(f"$function({_listed(*self.positional, *extras)}{named}) if {' and '.join(tests)}")
        choices.append(f"{self.call()} if $recursion_limit() <= {_SHALLOW_LIMIT}")
        args = _listed(*self.positional, *_starred("*", self.rest))
        kwargs = _listed(*(f"{name!r}: {name}" for name in self.keyword_only), *_starred("**", self.keywords))
        packed = f"({args}), {{{kwargs}}}"
        return " else ".join([*choices, f"$unpacker({packed})($function, {packed})"])


def wrap(
    function: Callable[..., Any], parameters: Parameters, decoration: _native.Decoration, is_described: bool
) -> FunctionType:
    template = _template_for(function)
    source = template.format(
        parameters=parameters.declaration(),
        call=parameters.call_off_c_stack() if template is _FUNCTION else parameters.call(),
        values=f"({_listed(*parameters.names())})" if is_described else "None",
    )
    code = _compile(source)
    namespace = globals()
    if isinstance(function, FunctionType):
        original = function.__code__
        flags = code.co_flags | original.co_flags & inspect.CO_ITERABLE_COROUTINE
        code = code.replace(co_filename=original.co_filename, co_firstlineno=original.co_firstlineno, co_flags=flags)
        namespace = function.__globals__
    else:
        # The interpreter tunes a code object to the functions that it calls, so each wrapper gets its own.
        code = code.replace()
    variables = {**_HELPERS, "function": function, "decoration": decoration}
    closure = tuple(CellType(variables[name.removeprefix(_PREFIX)]) for name in code.co_freevars)
    wrapper = FunctionType(code, namespace, closure=closure)
    functools.update_wrapper(wrapper, function)
    if type(function) is FunctionType:
        if parameters == Parameters.of(function):
            wrapper.__defaults__ = function.__defaults__
            wrapper.__kwdefaults__ = function.__kwdefaults__
        else:
            # `inspect.getfullargspec` doesn't follow `__wrapped__`.
            vars(wrapper)["__signature__"] = inspect.signature(function)
    return wrapper


def is_wrapper(function: object) -> bool:
    return isinstance(function, FunctionType) and function.__code__.co_name == CODE_NAME


def _template_for(function: Callable[..., Any]) -> str:
    if inspect.iscoroutinefunction(function):
        return _COROUTINE
    if inspect.isgeneratorfunction(function):
        return _GENERATOR
    if inspect.isasyncgenfunction(function):
        return _ASYNC_GENERATOR
    return _FUNCTION


@functools.lru_cache(maxsize=1024)
def _compile(source: str) -> CodeType:
    """The code of a wrapper, whose `$` names are free variables unless it assigns them."""
    variables = _listed(*(f"${name}" for name in [*_HELPERS, "function", "decoration"]))
    nested = f"def scope({variables}):" + source.replace("\n", "\n    ")
    tree = ast.parse(nested.replace("$", _PREFIX))
    # All of it is on one line and has no columns, so that a traceback shows just the decorator.
    for node in ast.walk(tree):
        vars(node).update(lineno=1, end_lineno=1, col_offset=-1, end_col_offset=-1)
    code = _inner_code(_inner_code(compile(tree, CODE_NAME, "exec"))).replace(co_name=CODE_NAME)
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=CODE_NAME)
    return code


def _inner_code(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def _is_name(text: str) -> bool:
    """Whether source can spell it as an argument's name."""
    return text.isidentifier() and not keyword.iskeyword(text) and text != "__debug__"


def _listed(*words: str) -> str:
    return "".join(f"{word}, " for word in words)


def _starred(stars: str, name: str | None) -> list[str]:
    return [stars + name] if name else []


def _unpacker(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
    """A function that takes a function and such arguments, and makes the call with each one spelt out."""
    return _unpacker_for(len(args), tuple(kwargs))


@functools.lru_cache(maxsize=256)
def _unpacker_for(count: int, names: tuple[str, ...]) -> Callable[..., Any]:
    arguments = "*args, **kwargs"
    if count + len(names) <= _MOST_SPELT_OUT and all(name.isascii() and _is_name(name) for name in names):
        positional = [f"args[{index}]" for index in range(count)]
        arguments = _listed(*positional, *(f"{name}=kwargs[{name!r}]" for name in names))
    return FunctionType(_compile(f"\ndef wrapper(function, args, kwargs): return function({arguments})"), globals())


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hides the generator from the event loop, which would close it while its wrapper is doing so."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


_HELPERS: dict[str, object] = {
    "begin_call": _native.begin_call,
    "end_call": _native.end_call,
    "Polled": _native.Polled,
    "first_step": _first_step,
    "len": len,
    "recursion_limit": sys.getrecursionlimit,
    "unpacker": _unpacker,
}
