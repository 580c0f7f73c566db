"""Finds the paths that Rust source names, without compiling it, so that code under every `cfg` is seen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

Segments = tuple[str, ...]

TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*)
    | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
    | [bc]?"(?:\\.|[^"\\])*"
    | b?'(?:\\.[^']*|[^'\\])'
    | (?:r\#)?\w+
    | ::
    | \S""",
    re.DOTALL | re.VERBOSE,
)
COMMENT_BRACKET = re.compile(r"/\*|\*/")
NESTING = {"{": 1, "(": 1, "[": 1, "}": -1, ")": -1, "]": -1}
DEFINING_WORDS = {"const", "enum", "fn", "macro_rules", "mod", "static", "struct", "trait", "type", "union"}
QUALIFIERS = {"async", "extern", "mut", "unsafe"}


@dataclass(frozen=True)
class Token:
    text: str
    line: int


@dataclass(frozen=True)
class Reference:
    """One path in the source. A group in a `use` gives one for each of its leaves."""

    path: Segments
    line: int
    # The module that it is written in, from the crate's root.
    module: Segments
    # The name that a `use` binds, which is `*` for a glob.
    binding: str | None


def end_of_block_comment(source: str, start: int) -> int:
    depth = 0
    for bracket in COMMENT_BRACKET.finditer(source, start):
        depth += 1 if bracket[0] == "/*" else -1
        if depth == 0:
            return bracket.end()
    return len(source)


def tokenize(source: str) -> list[Token]:
    """Leaves comments out. A string is one token, with its quotes."""
    tokens = []
    position = 0
    line = 1
    while match := TOKEN.search(source, position):
        line += source.count("\n", position, match.start())
        position = end_of_block_comment(source, match.start()) if match[0] == "/*" else match.end()
        if not match["comment"]:
            is_literal = '"' in match[0]
            tokens.append(Token(match[0] if is_literal else match[0].removeprefix("r#"), line))
        line += source.count("\n", match.start(), position)
    return tokens


class Cursor:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.index = 0

    def peek(self, ahead: int = 0) -> str:
        index = self.index + ahead
        return self.tokens[index].text if index < len(self.tokens) else ""

    def take(self) -> str:
        text = self.peek()
        self.index += 1
        return text

    def accept(self, text: str) -> bool:
        is_next = self.peek() == text
        if is_next:
            self.index += 1
        return is_next

    def line(self) -> int:
        return self.tokens[min(self.index, len(self.tokens) - 1)].line


def read_segments(cursor: Cursor) -> Segments:
    """Reads `a::b::c`, and a `::` after it."""
    segments = []
    cursor.accept("$")
    while cursor.peek().isidentifier():
        segments.append(cursor.take())
        if not cursor.accept("::"):
            break
    return tuple(segments)


def read_use_tree(cursor: Cursor, prefix: Segments, module: Segments) -> Iterator[Reference]:
    line = cursor.line()
    if cursor.accept("::"):
        prefix = ("::",)
    path = prefix + read_segments(cursor)
    if cursor.accept("{"):
        while cursor.peek() not in ("}", ""):
            yield from read_use_tree(cursor, path, module)
            if not cursor.accept(","):
                break
        cursor.accept("}")
    elif cursor.accept("*"):
        yield Reference(path, line, module, "*")
    elif path:
        if len(path) > 1 and path[-1] == "self":
            path = path[:-1]
        yield Reference(path, line, module, cursor.take() if cursor.accept("as") else path[-1])


def references(tokens: list[Token], module: Segments) -> Iterator[Reference]:
    """Every `use`, and every name or path in other code. `module` is the file's own module."""
    cursor = Cursor(tokens)
    # The module in force at each open brace.
    scopes = [module]
    while word := cursor.peek():
        if cursor.accept("use"):
            yield from read_use_tree(cursor, (), scopes[-1])
        elif word == "mod" and cursor.peek(2) == "{":
            scopes.append((*scopes[-1], cursor.peek(1)))
            cursor.index += 3
        elif word.isidentifier():
            line = cursor.line()
            yield Reference(read_segments(cursor), line, scopes[-1], None)
        elif cursor.accept("{"):
            scopes.append(scopes[-1])
        elif cursor.accept("}"):
            scopes.pop()
        else:
            cursor.take()


def items(tokens: list[Token]) -> Iterator[list[Token]]:
    """Splits a file into its outermost items."""
    depth = 0
    start = 0
    for index, token in enumerate(tokens):
        depth += NESTING.get(token.text, 0)
        if depth == 0 and token.text in (";", "}"):
            yield tokens[start : index + 1]
            start = index + 1


def defined_name(item: list[Token]) -> str | None:
    """The name that an item defines. A `use` and an `impl` define none."""
    depth = 0
    is_definition = False
    for token in item:
        depth += NESTING.get(token.text, 0)
        if depth > 0 or not token.text.isidentifier() or token.text in QUALIFIERS:
            continue
        if token.text in ("use", "impl"):
            return None
        if token.text in DEFINING_WORDS:
            is_definition = True
        elif is_definition:
            return token.text
    return None
