"""Keep comments true when code changes: drop those about changed code, and move parameters with theirs."""

import ast
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from warpmill.derive.syntax.code import Code, Comment, Patch, is_docstring, last_line
from warpmill.derive.syntax.writing import bracketed, flat

# These names are also English words, so they count as names only in backticks.
_ARTICLES = frozenset(("a", "A", "I"))
# A comment of at most this many words on its own line, such as `# Data out:`, heads a group of parameters.
_HEADING_WORDS = 3
_INPUTS = re.compile(r"#\W*in(puts?)?\W*$", re.IGNORECASE)
_OUTPUTS = re.compile(r"#\W*out(puts?)?\W*$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Remark:
    """A docstring, a comment after code, or a run of comment lines."""

    text: str
    removal: Patch
    # The first and last line of the code that the remark describes.
    subject: tuple[int, int]


def _runs(code: Code) -> list[list[Comment]]:
    """Group the comments, joining those that fill neighbouring lines."""
    runs: list[list[Comment]] = []
    for comment in code.comments:
        if runs and comment.alone and runs[-1][-1].alone and runs[-1][-1].line == comment.line - 1:
            runs[-1].append(comment)
        else:
            runs.append([comment])
    return runs


def _subject(code: Code, comment: Comment) -> tuple[int, int]:
    """Return the first and last line of the code that a comment describes.

    A comment above code describes that paragraph. One with a blank line under it is a heading, and describes everything
    up to the next comment.
    """
    above = [each for each in code.statements if each.lineno <= comment.line]
    below = code.statements[len(above) :]
    if not above and (comment.line < code.function.lineno or not comment.alone):
        return code.function.lineno, last_line(code.function)
    if above and (
        comment.line <= last_line(above[-1])
        or not (comment.alone and below)
        or len(code.indent(comment.line)) > len(code.indent(below[0].lineno))
    ):
        return above[-1].lineno, last_line(above[-1])
    block, is_heading = code.block_of(below[0]), not code.lines[comment.line].strip()
    last = last_line(below[0])
    for statement in block[block.index(below[0]) + 1 :]:
        between = [line.strip() for line in code.lines[last : statement.lineno - 1]]
        if any(between) or (between and not is_heading):
            break
        last = last_line(statement)
    return below[0].lineno, last


def signature_end(code: Code) -> int:
    """Return the offset of the parenthesis that closes a function's parameters."""
    arguments = code.function.args
    ends = [*map(code.end, arguments.args), *map(code.end, arguments.defaults)]
    start = max(ends, default=code.text.index("(", code.start(code.function)) + 1)
    return next(match.start() for match in re.compile(r"#.*|\)").finditer(code.text, start) if match[0] == ")")


def remarks(code: Code) -> list[Remark]:
    """List a function's comments and docstrings. Those among its parameters describe no statement."""
    function, found = code.function, []
    whole, signature = (function.lineno, last_line(function)), range(code.start(function), signature_end(code))
    for run in _runs(code):
        first, last = run[0], run[-1]
        if first.alone:
            removal = code.replacing_lines(first.line, last.line)
        else:
            removal = Patch(len(code.text[: first.start].rstrip()), first.end)
        subject = (0, 0) if first.start in signature else _subject(code, last)
        found.append(Remark(text="\n".join(comment.text for comment in run), removal=removal, subject=subject))
    for statement in code.statements:
        if is_docstring(statement) and len(code.block_of(statement)) > 1:
            removal = code.deleting(statement)
            found.append(Remark(text=code.of(statement), removal=removal, subject=whole))
    return found


def mentions(text: str, names: Collection[str]) -> bool:
    words = (match for match in re.finditer(r"(`?)(\w+)", text) if match[1] or match[2] not in _ARTICLES)
    return any(match[2] in names for match in words)


def dropping(code: Code, is_false: Callable[[str], object]) -> list[Patch]:
    """Drop the remarks for whose text `is_false` holds."""
    return [remark.removal for remark in remarks(code) if is_false(remark.text)]


def dropping_about(code: Code, changed: Collection[ast.stmt], names: Collection[str] = ()) -> list[Patch]:
    """Drop the remarks that describe one of these statements or mention one of these names."""
    lines = [statement.lineno for statement in changed]
    return [
        remark.removal
        for remark in remarks(code)
        if any(remark.subject[0] <= line <= remark.subject[1] for line in lines) or mentions(remark.text, names)
    ]


def first_line(code: Code, statement: ast.stmt) -> int:
    """Return the line on which a statement begins, counting the comment lines directly above it."""
    line = statement.lineno
    alone = {comment.line for comment in code.comments if comment.alone}
    while line - 1 in alone and code.indent(line - 1) == code.indent(line):
        line -= 1
    return line


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """A function's parameter with its comments: its group's heading, the lines above it, and the one beside it."""

    name: str
    annotation: str
    default: str = ""
    heading: str = ""
    above: tuple[str, ...] = ()
    beside: str = ""

    def __str__(self) -> str:
        return self.name + (self.annotation and f": {self.annotation}") + (self.default and f" = {self.default}")


def parameters(code: Code) -> list[Parameter]:
    arguments, found = code.function.args, []
    defaults = dict(zip(reversed(arguments.args), reversed(arguments.defaults), strict=False))
    heading, previous = "", code.function.lineno
    for arg in arguments.args:
        above = [comment.text for comment in code.comments if comment.alone and previous < comment.line < arg.lineno]
        if above:
            heading = above.pop(0) if len(above[0].split()) <= _HEADING_WORDS + 1 else ""
        beside = (c.text for c in code.comments if c.line == last_line(arg) and c.start < signature_end(code))
        found.append(
            Parameter(
                name=arg.arg,
                annotation=flat(code, arg.annotation) if arg.annotation else "",
                default=flat(code, defaults[arg]) if arg in defaults else "",
                heading=heading,
                above=tuple(above),
                beside=next(beside, ""),
            )
        )
        previous = last_line(arg)
    return found


def declaring(code: Code, wanted: Sequence[Parameter], compact: bool = False) -> Patch:
    """Rewrite a function's parameter list. It has one parameter a line if the author's had, unless `compact`."""
    start, end, unit = code.start(code.function), signature_end(code), code.indent_unit
    opening, written = f"def {code.function.name}(", code.text[start:end]
    if compact or not wanted or not (written.rstrip().endswith(",") or "#" in written):
        rest = code.text[end : code.text.index("\n", end)]
        return Patch(start, end, bracketed(opening, list(map(str, wanted)), rest, "", unit).removesuffix(rest))
    lines, heading = [], ""
    for parameter in wanted:
        lines += [parameter.heading] if parameter.heading not in ("", heading) else []
        lines += [*parameter.above, f"{parameter},  {parameter.beside}".rstrip()]
        heading = parameter.heading
    return Patch(start, end, "".join([opening, *(f"\n{unit}{line}" for line in lines), "\n"]))


def with_added(own: Sequence[Parameter], new: Sequence[Parameter], outputs: Collection[str]) -> list[Parameter]:
    """Add parameters: each under its own heading if that exists, else inputs before outputs and outputs last."""
    result = list(own)
    for parameter in new:
        alike = [n for n, each in enumerate(result) if parameter.heading and each.heading == parameter.heading]
        if alike:
            result.insert(alike[-1] + 1, parameter)
            continue
        is_output = parameter.name in outputs
        later = (n for n, each in enumerate(result) if each.name in outputs or _OUTPUTS.match(each.heading))
        position = len(result) if is_output else next(later, len(result))
        heading = result[position - 1].heading if position else ""
        if heading and not (_OUTPUTS if is_output else _INPUTS).match(heading):
            # The new parameter would land under a heading that does not describe it, so drop all headings.
            result, heading = [replace(each, heading="") for each in result], ""
        result.insert(position, replace(parameter, heading=heading))
    return result
