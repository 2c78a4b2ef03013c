"""A function's parameters with their comments, and writing another list of them in the same style."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from warpmill.derive.syntax.code import Code, Patch, last_line
from warpmill.derive.syntax.comments import signature_end
from warpmill.derive.syntax.layout import bracketed
from warpmill.derive.syntax.writing import flat

# A comment of no more words, on a line of its own, heads a group of parameters, as `# Data out:` does.
_HEADING_WORDS = 3
_INPUTS = re.compile(r"#\W*in(puts?)?\W*$", re.IGNORECASE)
_OUTPUTS = re.compile(r"#\W*out(puts?)?\W*$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    annotation: str
    default: str = ""
    heading: str = ""
    above: tuple[str, ...] = ()
    beside: str = ""

    def bare(self) -> "Parameter":
        return replace(self, heading="", above=(), beside="")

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
    """One a line if the author wrote them so, unless `compact`."""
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


def joined(own: Sequence[Parameter], new: Sequence[Parameter], outputs: Collection[str]) -> list[Parameter]:
    """A new parameter goes under its own heading if that is there. Else inputs go before outputs, and outputs last."""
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
            # The heading would come to stand over something that it does not describe.
            result, heading = [replace(each, heading="") for each in result], ""
        result.insert(position, replace(parameter, heading=heading))
    return result
