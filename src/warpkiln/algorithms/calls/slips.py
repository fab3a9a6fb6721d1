"""Finds what a Python programmer writes in a C++ expression, and C++ then takes for something else without a word."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, NoReturn, TypeAlias

from ...errors import ArgumentError

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.?\d(?:[eEpP][+-]|[\w.'])*|\w+"""
    r"|::|->|\*\*|<<|>>|[<>=!]=|&&|\|\||\S",
    re.DOTALL,
)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_ORDERS, _EQUALITIES = {"<", ">", "<=", ">="}, {"==", "!="}
_COMPARISONS = _ORDERS | _EQUALITIES
_BITWISE, _LOGICAL = {"&", "|", "^"}, {"&&", "||", "and", "or"}
_SEPARATORS = {"?", ":", ",", ";", "="}
_TESTS = {"isnan", "isinf", "isfinite", "signbit", "bool"}
_TYPE_NAME = re.compile(r"char|short|int|long|signed|unsigned|float|double|size_t|u?int\d+_t")
_TERM = re.compile(r"[A-Za-z]\w*(?:\s*\.\s*\w+|\s*\[\s*\d+\s*\])*|\d+")
_CONSTANT = re.compile(r"T|true|false|[A-Z]+_[A-Z0-9_]+|INFINITY|NAN")


class Token(str):
    start: int
    end: int


class Group(NamedTuple):
    bracket: str
    inside: list[Part]
    start: int = 0
    end: int = 0


Part: TypeAlias = Token | Group


class Term(NamedTuple):
    name: str
    """Such as a, a.x, 5 or -1."""
    start: int
    end: int


class Side(NamedTuple):
    """Plain arithmetic on names and decimal integers."""

    terms: list[Term]
    start: int
    end: int
    is_lone: bool
    """Whether it is one term, with no operator."""


class Comparison(NamedTuple):
    operator: str
    """Also min or max."""
    left: Side
    right: Side


class Text:
    """An expression. `values` are the names that it may use, and `flags` those of them that are bools."""

    def __init__(self, source: str, label: str, values: Collection[str], flags: Collection[str] = ()) -> None:
        self.source, self.label, self._values, self._flags = source, label, values, flags
        self._with_comments = list(map(_token, _TOKEN.finditer(source)))
        self.tokens = [it for it in self._with_comments if not it.startswith(("//", "/*"))]
        self.code = _TOKEN.sub(lambda it: " " * len(it[0]) if it[0].startswith(("//", "/*")) else it[0], source)
        """The source with spaces for its comments."""
        self.parts = list(self._grouped(iter(self._without_templates()), ""))

    @property
    def names_a_type(self) -> bool:
        return any(map(_TYPE_NAME.fullmatch, self.tokens))

    @property
    def compares(self) -> bool:
        return not _COMPARISONS.isdisjoint(self.tokens) or not {"min", "max"}.isdisjoint(self.tokens)

    @property
    def has_bit_operators(self) -> bool:
        return not {*_BITWISE, "~", "<<", ">>", "%"}.isdisjoint(self.tokens)

    def only_compares(self, name: str) -> bool:
        """Whether each use of `name` is by itself one side of one of the `comparisons`."""
        sides = [side for _, *both in self.comparisons() for side in both if side.is_lone]
        return sum(side.terms[0].name == name for side in sides) == sum(it == name for it in self.tokens)

    def comparisons(self) -> Iterator[Comparison]:
        """Wherever plain arithmetic is compared, also by min and max."""
        for operator, left, right in _compared(self.parts):
            if (first := self._side(left)) and (second := self._side(right)):
                yield Comparison(operator, first, second)

    def check(self) -> None:
        for before, token in itertools.pairwise(self._with_comments):
            if token.startswith("//") and _ends_operand(before) and self._continues(token[2:].partition("//")[0]):
                self._refuse(
                    f"`{token.strip()}`, which is a comment in C++", "write / to divide, which rounds towards 0"
                )
        for before, token in itertools.pairwise(self.tokens):
            if token == "**" and _ends_operand(before) and not _TYPE_NAME.fullmatch(before):
                self._refuse("**, which C++ lacks", "write pow(a, 2) or a * a")
        self._check_group(Group("", self.parts), is_call=False)

    def _side(self, parts: list[Part]) -> Side | None:
        """None if it has a cast or a call, which may mend the comparison."""
        start, end = (parts[0].start, parts[-1].end) if parts else (0, 0)
        terms = [Term("".join(it[0].split()), *it.span()) for it in _TERM.finditer(self.code, start, end)]
        outline = "".join(_TERM.sub("_", self.code[start:end]).split())
        if not re.fullmatch(r"[-+(]*_\)*([-+*/%][-+(]*_\)*)*", outline) or "++" in outline or "--" in outline:
            return None
        if outline.strip("()") == "-_" and re.fullmatch(r"[1-9]\d*", terms[0].name):
            return Side([terms[0]._replace(name=f"-{terms[0].name}")], start, end, True)
        return Side(terms, start, end, outline.strip("()") == "_")

    def _continues(self, comment: str) -> bool:
        """Whether a comment would be a divisor, and perhaps more of the expression."""
        tokens = [it for it in _TOKEN.findall(comment) if not it.startswith("/*")]
        if not tokens or not (_is_operand(tokens[0]) or tokens[0] in "(-+~") or not _ends_operand(tokens[-1]):
            return False
        for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
            if token in _LOGICAL or _TYPE_NAME.fullmatch(token) or not _is_operand(token):
                continue
            is_known = token in self._values or _CONSTANT.fullmatch(token) or not token.isidentifier()
            if not (is_known or before == "." or after in ("(", "<")) or (
                _is_operand(before) and before not in _LOGICAL
            ):
                return False
        return any(_is_operand(it) and not _TYPE_NAME.fullmatch(it) for it in tokens)

    def _without_templates(self) -> list[Token]:
        """Leaves out what lies between the angle brackets of static_cast<int>(a) and the like."""
        kept: list[Token] = []
        depth = 0
        for at, token in enumerate(self.tokens):
            before = self.tokens[max(at - 2, 0) : at]
            is_name = bool(before) and before[-1].isidentifier() and before[0] not in (".", "->")
            opens = token == "<" and is_name and before[-1] not in self._values and not _CONSTANT.fullmatch(before[-1])
            if depth or (opens and re.search(r">>? (\(|\{|::)", " ".join(self.tokens[at:]))):
                depth = max(depth + {"<": 1, ">": -1, ">>": -2}.get(token, 0), 0)
            else:
                kept.append(token)
        return kept

    def _grouped(self, tokens: Iterator[Token], closing: str) -> Iterator[Part]:
        """Ends with the `closing` bracket, if there is one."""
        for token in tokens:
            if token in _CLOSING:
                inside = list(self._grouped(tokens, _CLOSING[token]))
                end = inside.pop().end if inside[-1:] == [_CLOSING[token]] else len(self.source)
                yield Group(token, inside, token.start, end)
            else:
                yield token
            if token == closing:
                return

    def _check_group(self, group: Group, *, is_call: bool) -> None:
        parts = group.inside
        if group.bracket == "" and parts[:1] and isinstance(parts[0], Group) and parts[0].bracket == "[":
            return  # A lambda is C++ by someone who knows it.
        values = [it for it in _split(parts, {",", ";"}) if it]
        # After an assignment to a struct's field, a comma is meant.
        if group.bracket in ("", "(") and not is_call and len(values) > 1 and "=" not in values[0]:
            self._refuse("several values, of which C++ keeps one", "write braces to make a struct")
        for clause in _split(parts, _SEPARATORS | _LOGICAL):
            self._check_clause(clause)
        for before, part in itertools.pairwise(["", *parts]):
            if isinstance(part, Group):
                is_name = isinstance(before, Group) or (_is_operand(before) and before not in (*_LOGICAL, "not"))
                self._check_group(part, is_call=is_name)

    def _check_clause(self, clause: list[Part]) -> None:
        for at, part in enumerate(clause):
            if part == "~" and self._is_condition(_first_operand(clause[at + 1 :])):
                self._refuse("~ before a bool, which in C++ gives -1 or -2", "write !")
        if clause[:1] == ["not"] and any(it in _COMPARISONS for it in clause if isinstance(it, str)):
            self._refuse("`not` before a comparison, and in C++ it negates only the left side", "write !(a > 0)")
        sides = _split(clause, _BITWISE)
        if len(sides) > 1 and any(map(_has_comparison, sides)) and not all(map(self._may_be_condition, sides)):
            self._refuse("a comparison beside &, | or ^, and in C++ the comparison comes first", "write (a & 1) == 0")
        for side in sides:
            equated = _split(side, _EQUALITIES)
            is_chain = len(equated) > 2 or any(len(_split(it, _ORDERS)) > 2 for it in equated)
            is_mixed = len(equated) == 2 and any(map(_has_comparison, equated))
            if is_chain or (is_mixed and not all(self._may_be_condition(it) or it in (["0"], ["1"]) for it in equated)):
                self._refuse("a chain of comparisons, and C++ compares the first one's 0 or 1", "write 0 < a && a < 2")

    def _is_condition(self, parts: list[Part]) -> bool:
        words = {it for it in parts if isinstance(it, str)}
        if not parts or words & _SEPARATORS:
            return False
        if words & _LOGICAL:
            return True
        if len(sides := _split(parts, _BITWISE)) > 1:
            return all(map(self._is_condition, sides))
        if _has_comparison(parts):
            return True
        if parts != _first_operand(parts):
            return False
        first, last = parts[0], parts[-1]
        if isinstance(first, Group):
            return len(parts) == 1 and self._is_condition(first.inside)
        is_flag = isinstance(last, str) and (f".{last}" if "." in words else last) in (*self._flags, "true", "false")
        return first in ("!", "not", *_TESTS) or (is_flag and first not in "-+")

    def _may_be_condition(self, parts: list[Part]) -> bool:
        """A value that is 0 or 1 for all that we know is allowed, unless it is a literal or an input or a parameter."""
        is_plain = all(isinstance(it, str) and (not it.isidentifier() or it in self._values) for it in parts)
        return self._is_condition(parts) or not is_plain or not parts

    def _refuse(self, fault: str, remedy: str) -> NoReturn:
        raise ArgumentError(f"{self.label} has {fault}; {remedy}, or give a Python function instead of {self.source!r}")


def _token(match: re.Match[str]) -> Token:
    token = Token(match[0])
    token.start, token.end = match.span()
    return token


def _is_operand(token: str) -> bool:
    return bool(re.match(r"""[\w"']|\.\d""", token))


def _ends_operand(token: str) -> bool:
    return _is_operand(token) or token in (")", "]", "}")


def _has_comparison(parts: Sequence[Part]) -> bool:
    return any(isinstance(it, str) and it in _COMPARISONS for it in parts)


def _split(parts: Sequence[Part], separators: Collection[str]) -> list[list[Part]]:
    pieces: list[list[Part]] = [[]]
    for part in parts:
        if isinstance(part, str) and part in separators:
            pieces.append([])
        else:
            pieces[-1].append(part)
    return pieces


def _compared(parts: list[Part]) -> Iterator[tuple[str, list[Part], list[Part]]]:
    for clause in _split(parts, _SEPARATORS | _LOGICAL | _BITWISE):
        for whole, operators in (clause, _EQUALITIES), *((it, _ORDERS) for it in _split(clause, _EQUALITIES)):
            if len(sides := _split(whole, operators)) == 2:
                yield str(whole[len(sides[0])]), sides[0], sides[1]
    for before, part in itertools.pairwise(["", *parts]):
        if isinstance(part, Group):
            if before in ("min", "max") and len(sides := _split(part.inside, {","})) == 2:
                yield str(before), sides[0], sides[1]
            yield from _compared(part.inside)


def _first_operand(parts: list[Part]) -> list[Part]:
    """Up to the first binary operator."""
    has_started = False
    for at, part in enumerate(parts):
        if isinstance(part, Group) or _is_operand(part):
            has_started = part != "not"
        elif has_started and part not in (".", "::", "->"):
            return parts[:at]
    return parts
