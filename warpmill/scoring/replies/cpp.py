"""Telling C++ from prose, and finding what each piece defines and uses. The code need not compile."""

import re
from dataclasses import replace
from functools import partial

from warpmill.scoring.replies.pieces import Kind, Language, Piece, glance, line_end

# A comment or a string that is never closed still matches, so that its text is not searched again.
COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
STRING = r""""(?>(?:\\.|[^"\\\n])*)"?|'(?:\\.|[^'\\\n])'"""
STRING_OR_COMMENT = re.compile(f"{COMMENT}|{STRING}", re.DOTALL)
_WHOLE_LINE = re.compile(
    rf"{COMMENT}|#[ \t]*+(?:include|define|undef|if|ifdef|ifndef|elif|else|endif|pragma|line|error)\b"
    r"(?>(?:\\\n|[^\n])*)",
    re.DOTALL,
)
_MACRO_CALL = re.compile(r"[A-Z][A-Z_0-9]++\([^(){};\n]*+\)(?=[ \t]*+\n[ \t]*+\n)")
_IN_HEAD = re.compile(rf"{COMMENT}|{STRING}|[(){{;`\n]", re.DOTALL)
_IN_BODY = re.compile(rf"{COMMENT}|{STRING}|[{{}}]|```", re.DOTALL)
_AFTER_BODY = re.compile(r"[\w \t,*]*+;|\s*+;|")
_NEXT = re.compile(r"\s*+")
_KEYWORD = (
    "alignas|auto|bool|char|class|const|constexpr|double|enum|extern|float|inline|int|long|namespace|noexcept|operator"
    "|short|signed|static|struct|template|typedef|typename|union|unsigned|using|void|volatile"
)
_PLAIN_WORD = rf"\b(?!(?:{_KEYWORD})\b)[A-Za-z][a-z]*+\b"
_PROSE = re.compile(
    rf"^[^A-Za-z_\[:]|^\[(?!\[)|[`@]|[.:!?][ \t]*+$|^\w++:[ *]|^(?:{_PLAIN_WORD}[ ,]*+){{1,2}}$"
    rf"|^{_PLAIN_WORD}, |{_PLAIN_WORD} {_PLAIN_WORD} {_PLAIN_WORD}|^(?:import|from|def) "
)

_NAME = re.compile(r"\b[A-Za-z_]\w*+")
_MEMBER = re.compile(r"(?:\.|->)\w++")
_KERNEL = re.compile(r"_kernel_(forward|backward)$")
_MACRO = re.compile(r"#\s*+define\s++(\w++)")
_SCOPE = re.compile(r"(?:namespace\b[\w\s:]*+|extern\s*+)\{")
_TEMPLATE = re.compile(r"\btemplate\s*+<[^<>]*+>|\b(?:__\w++|alignas|WP_[A-Z_]++)\s*+\([^()]*+\)")
_TYPE = re.compile(r"\b(?:struct|class|union|enum)(?:\s++class)?\s++(\w++)")
_CONTROL = re.compile(r"(?:if|else|for|while|switch|catch)\b")
_CALLED = re.compile(r"\b(\w++)\s*+\(")
_LOCAL = re.compile(r"(?:\w|\S>)[*&]?[ \t]++[*&]?(\w++)\s*+[=;,)]")
_RETURNED = re.compile(r"\breturn\b")
_VARIABLE = re.compile(r"(?:[\w>*&]\s++|[*&]|,\s*+(?=\w++\s*+=))(\w++)\s*+[=\[(;]")
_LASTING = re.compile(r"\b(?:auto|const|constexpr|static|__constant__|__device__)\b")
_HOST = re.compile(r"<<<|\bcuda(?:Malloc|Memcpy|Launch|DeviceSync)|\bcuLaunch|\bmain\s*+\(")
_NAMES_A_KERNEL = re.compile(r"_kernel_(?:for|back)ward\b")
_HOST_HEADER = re.compile(r"#\s*+include\s*+<(?:iostream|iomanip|vector|string|chrono|random|memory)>")
# Qualifiers, spaces, and a parameter's name with its default.
_NOT_OF_THE_TYPE = re.compile(
    r"\b(?:const|__restrict__)\b|(?<=[\s*&])[A-Za-z_]\w*+\s*+(?:=[^,]{0,80}+)?(?=\Z|,(?![^<>]{0,80}+>))|[&\s]"
)
_ELIDED = re.compile(r"[{(,;]\s*+(?:\.\.\.|…)|\)\s*+\{\s*+\}\Z")


def _is_prose(text: str, start: int) -> bool:
    line = STRING_OR_COMMENT.sub("", glance(text, start))
    return bool(_PROSE.search(line.partition("{")[0].partition("```")[0] or "."))


def _body_end(text: str, position: int) -> int:
    """Return where the braces close that were opened just before this position, or where a fence cuts them off."""
    depth = 1
    for token in _IN_BODY.finditer(text, position):
        if token[0] == "```":
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            after = _AFTER_BODY.match(text, token.end())
            return after.end() if after else token.end()
    return len(text)


def _span(text: str, start: int) -> tuple[int, bool]:
    """Return where the piece that starts here ends, and whether it is code."""
    if line := _WHOLE_LINE.match(text, start) or _MACRO_CALL.match(text, start):
        return line.end(), True
    if _is_prose(text, start):
        return line_end(text, start), False
    depth, position = 0, start
    while token := _IN_HEAD.search(text, position):
        position = token.end()
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "{":
            return _body_end(text, position), True
        if token[0] == ";":
            return position, True
        if token[0] == "`":
            return position, False
        if token[0] == "\n" and (gap := _NEXT.match(text, position)):
            position = gap.end()
            if text.startswith(("{", "(", "/"), position) or text[token.start() - 1] in "=,":
                continue
            if depth <= 0 and ("\n" in gap[0] or _is_prose(text, position)):
                return token.start(), False
    return len(text), False


def _scope_names(code: str) -> list[str]:
    """List the names that are defined directly inside a namespace or an `extern "C"` block."""
    names, position = [], code.index("{") + 1
    while (start := code.find("{", position)) >= 0:
        head = _TEMPLATE.sub("", code[position:start].rpartition(";")[2])
        names += (_CALLED.findall(head) or _TYPE.findall(head))[:1]
        position = _body_end(code, start + 1)
    return names + _LOCAL.findall(code.partition("(")[0])


def _declared(code: str) -> tuple[Kind, list[str], str]:
    """Return the piece's kind, the names that it declares, and its parameters if it is a function."""
    if code.startswith("#"):
        macro = _MACRO.findall(code)[:1]
        return Kind.DEFINITION if macro else Kind.SETTING, macro, ""
    if _SCOPE.match(code):
        return Kind.DEFINITION, _scope_names(code), ""
    head, brace, body = code.partition("{")
    head = _TEMPLATE.sub("", head)
    left = head.partition("=")[0]
    if head.startswith("typedef"):
        return Kind.DEFINITION, _NAME.findall(code)[-1:], ""
    if head.startswith("using"):
        return (Kind.DEFINITION, _NAME.findall(left)[-1:], "") if "=" in head else (Kind.SETTING, [], "")
    if brace and ("(" in left or "operator" in _NAME.findall(left)):
        name, _, parameters = head.partition("(")
        if _CONTROL.match(name):
            return Kind.OTHER, [], ""
        return Kind.DEFINITION, re.sub("[*&]", " ", name).split()[-1:], parameters
    if brace and "=" not in head and ((types := _TYPE.findall(head)) or head.startswith("enum")):
        return Kind.DEFINITION, types[:1] + (_NAME.findall(body) if head.startswith("enum") else []), ""
    if _LASTING.search(left.partition("(")[0]):
        return Kind.VALUE, _VARIABLE.findall(f"{head};"), ""
    return Kind.OTHER, [], ""


def _warp_kernel(names: list[str]) -> str:
    """Return the direction of Warp's kernel if the piece defines one."""
    return next((match[1] for match in map(_KERNEL.search, names) if match), "")


def _standalone_kernel(code: str, names: list[str], kernel: str) -> str:
    """Return the kernel's name if the piece defines it, and not a helper of the same name. Otherwise return ""."""
    words = set(_NAME.findall(code if _SCOPE.match(code) else _TEMPLATE.sub("", code).partition("(")[0]))
    if words & {"extern", "__global__"}:
        # A name that C++ reserves gets a trailing underscore, which an answer may leave out.
        is_kernel = any(name.rstrip("_") == kernel.rstrip("_") for name in names)
    else:
        is_kernel = kernel in names and "void" in words and "__device__" not in words
    return kernel if is_kernel else ""


def _overload(parameters: str) -> str:
    """List a function's parameter types, by which it differs from its overloads."""
    return f"({_NOT_OF_THE_TYPE.sub('', parameters.rpartition(')')[0])})" * bool(parameters)


def _describe(text: str, kernel: str | None = None) -> Piece:
    """Describe a piece of Warp's code or, given its kernel's name, of standalone code."""
    code = STRING_OR_COMMENT.sub(" ", text).strip()
    if not code:
        return Piece(text=text, kind=Kind.COMMENT)
    kind, names, parameters = _declared(code)
    kernel_key = _standalone_kernel(code, names, kernel) if kernel else _warp_kernel(names)
    if kernel_key:
        kind = Kind.KERNEL
    elif _HOST_HEADER.match(code):
        kind = Kind.OTHER
    elif _HOST.search(code) or (not kernel and _NAMES_A_KERNEL.search(code)):
        kind, names = Kind.USAGE, []
    # Warp overloads `add` and others for each struct, and calls them from its own templates.
    structs = frozenset(re.findall(r"(?<![\w:])(?!CUDA_)[A-Z]\w++", parameters))
    overload = sorted(structs)
    if kernel and names:
        # Two enums, which are namespaces, may start with the same member.
        overload = scope[0].split() if (scope := _SCOPE.match(code)) else [_overload(parameters)]
    local = _LOCAL.findall(_RETURNED.sub(";", code))
    return Piece(
        text=text,
        kind=kind,
        key=kernel_key or " ".join([*names[:1], *overload]),
        defines=frozenset(names),
        uses=frozenset(_NAME.findall(_MEMBER.sub("", code))).difference(local, names),
        extends=structs,
        sketch=code.count("{") != code.count("}") or bool(_ELIDED.search(code)),
    )


CPP = Language(
    span=_span,
    describe=_describe,
    opening=re.compile(r'(?:: |```[\w+]*+ ?)(?=extern "C"|__global__ |template ?<|struct \w++ ?\{|static \w|#include)'),
)


def standalone_cpp(kernel: str) -> Language:
    return replace(CPP, describe=partial(_describe, kernel=kernel))
