"""Telling Python from prose, and finding what each piece defines and uses.

Python's own parser is not used: it stops at the first error, and some texts take it far more than linear time.
"""

import keyword
import re

from warpmill.scoring.replies.pieces import Kind, Language, Piece, glance, line_end

# A string that is never closed still matches, so that its text is not searched again.
_STRING = "|".join(
    [rf"{quote * 3}(?:\\.?|[^\\])*?(?:{quote * 3}|\Z)" for quote in "\"'"]
    + [rf"{quote}(?>(?:\\.|[^{quote}\\\n])*){quote}?" for quote in "\"'"]
)
STRING_OR_COMMENT = re.compile(rf"#[^\n]*+|{_STRING}", re.DOTALL)
_COMMENT_OR_DOCSTRING = re.compile(
    rf"(?P<comment>#[^\n]*+)|(?P<plain>(?<!\w)[rRuU]?(?:{_STRING}))|{_STRING}", re.DOTALL
)
_TOKEN = re.compile(rf"{STRING_OR_COMMENT.pattern}|\\\n|```|[()\[\]{{}}\n]", re.DOTALL)
_NEXT_LINE = re.compile(r"(?>(?:[ \t]*+(?:#[^\n]*+)?\n)*)([ \t]*+)")
_INDENTED_COMMENTS = re.compile(r"(?>(?:\s*\n[ \t]++#[^\n]*+)*)")
_STATEMENT = re.compile(
    r"@[\w.]++ *+(?:[(#\n]|$)|(?:async )?def \w++ *+\(|class \w++ *+[(:]|import [\w.]|from [\w.]++ import "
    r"|(?:if|for|while|with|try|assert|del)\b|[rRuU]?(?:\"\"\"|''')"
    r"|\([\w, ]++\) *+=|[A-Za-z_][\w.]*+(?:[(\[]|(?>(?:, *+\w++)*) *+[-+*/|]?=|: *+[\w.]++(?:\[[^=\n]*+| *+)=)"
)
_PLAIN_WORD = rf"\b(?!(?:{'|'.join(keyword.kwlist)})\b)[A-Za-z]\w*+"
_PROSE = re.compile(rf"`|(?:{_PLAIN_WORD}|[)\]]) ++{_PLAIN_WORD}|[A-Za-z)\]][.!?] *+$")
_MAX_INDENT = 80
_CONTINUES = re.compile(r"(?:else|elif|except|finally)\b[^\n]*:")
_STARTS_ANEW = re.compile(r"@\w|def |class |import ")

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*+")
_DEFINED = re.compile(r"^(?:async )?(?:def|class) (\w++)", re.MULTILINE)
_DECORATOR = re.compile(r"^@(?>(?:\w++\.)*)(\w++)(?:\(\s*+(\w++))?", re.MULTILINE)
_ASSIGNED = re.compile(r"^[ \t]*+(?:for )?(\w++(?>(?:, *+\w++)*)) *+(?::[^=\n]*+)?(?:=(?!=)|in )", re.MULTILINE)
_PARAMETER = re.compile(r"[(,]\s*+(\w++) *+:")
_IMPORTED = re.compile(r"(?:\bimport\b|,)[\s(]*+(?:[\w.]++\s++as\s++)?(\w++)")
_SETTING = re.compile(r"from __future__|from [\w.]++ import \*|[\w.]*?(?:set_module_options\(|config\.\w++ *+=)")
_OVERLOAD = re.compile(r"\boverload\(\s*+(\w++)")
_USAGE = re.compile(r"\blaunch(?:_tiled)?\(|\b__name__ *+==|\bprint\(|\.numpy\(|\bdevice *+=")
_ELIDED = re.compile(r"^[ \t]++(?:\.\.\.|…)[ \t]*+$|\):\s*+pass\Z|:\s*+(?:\.\.\.)?\Z|\(\.\.\.\)", re.MULTILINE)


def without_comments(code: str) -> str:
    """Remove the comments, and empty the strings, since any may be a docstring. An f-string holds code, so it stays."""
    return _COMMENT_OR_DOCSTRING.sub(
        lambda match: "" if match["comment"] else ' "" ' if match["plain"] else match[0], code
    )


def _is_prose(text: str, start: int) -> bool:
    line = glance(text, start)
    return not _STATEMENT.match(line) or bool(_PROSE.search(STRING_OR_COMMENT.sub("0", line).removesuffix("```")))


def _indent(text: str, start: int) -> int:
    before = text[max(0, start - _MAX_INDENT) : start].rpartition("\n")[2]
    return 0 if before.strip() or before == " " else len(before)


def _span(text: str, start: int) -> tuple[int, bool]:
    """Return where the statement or the line of prose that starts here ends, and whether it is code."""
    if text[start] == "#" or _is_prose(text, start):
        return line_end(text, start), text[start] == "#"
    indent, depth, position, decorating = _indent(text, start), 0, start, text[start] == "@"
    has_body = decorating
    while token := _TOKEN.search(text, position):
        position = token.end()
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "```":
            return token.start(), True
        if token[0] != "\n" or not (following := _NEXT_LINE.match(text, position)):
            continue
        has_body = has_body or (depth <= 0 and ":" in text[start : token.start()])
        position, start = following.end(), following.end()
        if depth > 0 and (len(following[1]) > indent or not _STARTS_ANEW.match(text, position)):
            continue
        if decorating and _STARTS_ANEW.match(text, position):
            decorating = text[position] == "@"
        elif not (has_body and (len(following[1]) > indent or _CONTINUES.match(text, position))):
            comments = _INDENTED_COMMENTS.match(text, token.start()) if has_body and not indent else None
            return comments.end() if comments else token.start(), True
    return len(text), True


def _assigned(code: str) -> list[str]:
    return [name for targets in _ASSIGNED.findall(code) for name in _NAME.findall(targets)]


def _describe(text: str) -> Piece:
    if text.lstrip().startswith("#"):
        return Piece(text=text, kind=Kind.COMMENT)
    code = STRING_OR_COMMENT.sub("", text).strip()
    uses, decorators = frozenset(_NAME.findall(code)), dict(_DECORATOR.findall(code))
    if names := _DEFINED.findall(code)[:1]:
        kind = Kind.KERNEL if "kernel" in decorators else Kind.DEFINITION
        kind = Kind.USAGE if not decorators and _USAGE.search(code) else kind
        extends = [decorators[name] for name in ("func_grad", "func_replay") if name in decorators]
        extends += names if "overload" in decorators else []
        return Piece(
            text=text,
            kind=kind,
            key="kernel" if kind is Kind.KERNEL else " ".join(["def", *names, *extends]),
            defines=frozenset(names),
            uses=uses.difference(_assigned(code), _PARAMETER.findall(code), names),
            extends=frozenset(extends),
            sketch=bool(_ELIDED.search(code)) or code.count("(") != code.count(")"),
        )
    if _SETTING.match(code):
        return Piece(text=text, kind=Kind.SETTING, uses=uses)
    if _USAGE.search(code):
        return Piece(text=text, kind=Kind.USAGE)
    if code.startswith(("import ", "from ")):
        names, uses = _IMPORTED.findall(code), frozenset()
    else:
        names = _assigned(code if code.startswith(("if ", "try")) else code.partition("\n")[0])
    return Piece(
        text=text,
        kind=Kind.VALUE if names else Kind.OTHER,
        key=" ".join(names),
        defines=frozenset(names),
        uses=uses.difference(names),
        extends=frozenset(_OVERLOAD.findall(code)),
    )


PYTHON = Language(span=_span, describe=_describe, opening=re.compile(r"(?:: |```\w*+ ?)(?=import warp|@w\w*+\.)"))
