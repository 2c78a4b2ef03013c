"""Finding the code among a reply's reasoning, tags and Markdown, and telling whether two programs are the same.

Both run outside the sandbox, so both must take linear time, whatever the text holds.
"""

import ast
import re
import warnings
from collections.abc import Iterator

from markdown_it import MarkdownIt

from warpmill.scoring.replies import cpp, python
from warpmill.scoring.replies.assembly import assemble, final_kernels
from warpmill.scoring.replies.pieces import Kind, Language, Passage, passages
from warpmill.system.text import plain

_THOUGHT = "think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis"
_OPENS_THOUGHT = rf"(?<!\w)<(?:\w+:)?(?:{_THOUGHT})>|(?<!\w)\[think\]|◁think▷|<\|begin_of_thought\|>"
_CLOSES_THOUGHT = (
    rf"</(?:\w+:)?(?:{_THOUGHT})>|\[/think\]|◁/think▷|<\|end_of_thought\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal"
)
# A tag between backticks is only being mentioned.
_THOUGHT_TAG = re.compile(rf"`<[/\w]+>`(?!`)|(?P<opens>{_OPENS_THOUGHT})|(?P<closes>{_CLOSES_THOUGHT})", re.IGNORECASE)
_ANSWER = "answer|final_answer|final|solution|output|code"
# After a name, `<output>` is a template's argument.
_ANSWER_TAG = re.compile(rf"(?<![\w`])<(?:{_ANSWER})(?: [^<>\n]*)?>|(?P<closes></(?:{_ANSWER})>)", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c][\w\u2581]+[|\uff5c]>|</s>|<end_of_turn>|<eos>|</?pre>")
_QUOTE = re.compile(r"(?>(?:^[ \t]*+>.*+\n?)+)", re.MULTILINE)
_QUOTE_MARKS = re.compile(r"^(?>(?:[ \t]*+> ?)+)", re.MULTILINE)
_WORTH_UNQUOTING = re.compile(r"```|~~~|@\w+\.kernel|_kernel_(?:for|back)ward|__global__|extern \"C\"")
_LANGUAGE = re.compile(r"\s*+[\w+#-]*+\s*+")

# The parser's rules for quotes and for inline markup take quadratic time on some texts.
_MARKDOWN = MarkdownIt("zero").enable(["code", "fence", "list"]).disable(["inline", "text_join"])
# A line can cost the parser 50 µs. Longer replies are read as plain text, in which a fence is one more line of prose.
_MAX_MARKDOWN_LINES = 20_000

_CPP_TOKEN = re.compile(rf"{cpp.COMMENT}|({cpp.STRING}|[\w.]++|\S)", re.DOTALL)
_PYTHON_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*+")
_CODE_MARK = re.compile(r"\w[(\[]|[={]|;$", re.MULTILINE)


def _without_reasoning(reply: str) -> tuple[str, str]:
    """Split off the reasoning. Return the text outside it, and a last thought if that was never closed."""
    said: list[str] = []
    position, thinking = 0, False
    for tag in _THOUGHT_TAG.finditer(reply):
        if tag["opens"] and not thinking:
            said.append(reply[position : tag.start()])
            position, thinking = tag.end(), True
        elif tag["closes"]:
            # Many chat templates put the opening tag in the prompt.
            said = said if thinking else []
            position, thinking = tag.end(), False
    rest = reply[position:]
    return ("\n".join(said), rest) if thinking else ("\n".join((*said, rest)), "")


def _tagged_answer(text: str) -> str:
    parts, start = [], None
    for tag in _ANSWER_TAG.finditer(text):
        if start is not None and tag["closes"]:
            parts.append(text[start : tag.start()])
        start = None if tag["closes"] else tag.end()
    return "\n".join(parts if start is None else (*parts, text[start:]))


def _unquoted(quote: re.Match[str]) -> str:
    return _QUOTE_MARKS.sub("", quote[0]) if _WORTH_UNQUOTING.search(quote[0]) else quote[0]


def _answer_texts(reply: str) -> Iterator[str]:
    """Yield the texts that may hold the answer, the likeliest first. Finished reasoning is never among them."""
    for text in _without_reasoning(reply):
        for part in (_tagged_answer(text), text):
            if part.strip():
                yield _QUOTE.sub(_unquoted, _SPECIAL_TOKEN.sub("\n", _ANSWER_TAG.sub("\n", part)))


def _sections(text: str) -> list[str]:
    """Split the text at its Markdown fences. Even positions are the text outside, and odd ones the code inside."""
    lines = text.split("\n")
    if len(lines) > _MAX_MARKDOWN_LINES:
        return [text]
    found, position = [], 0
    for token in _MARKDOWN.parse(text):
        if token.type == "fence" and token.map:
            # Some models start their code on the fence's own line.
            first = "" if _LANGUAGE.fullmatch(token.info) else f"```{token.info}\n"
            found += ["\n".join(lines[position : token.map[0]]), first + token.content]
            position = token.map[1]
    return [*found, "\n".join(lines[position:])]


def _readings(reply: str, language: Language) -> Iterator[list[Passage]]:
    """Yield the ways to split the reply into passages of code, the likeliest first."""
    # A reply that is code from end to end has no tags and no Markdown, whatever its strings and comments hold.
    whole = passages(reply, language)
    if len(whole) == 1 and "".join(piece.text for piece in whole[0]).split() == reply.split():
        yield whole
    for text in _answer_texts(reply):
        parts = _sections(text)
        yield [found for n, part in enumerate(parts) for found in passages(part, language, fenced=n % 2 == 1)]
        if len(parts) > 1:
            # A function may go on in the next block, and a docstring's fence may have ended a block too soon.
            yield passages("".join(parts[1::2]), language)
            yield passages(text, language)


def _any_code(reply: str, readings: list[list[Passage]]) -> str:
    """Return whatever code a reply without a kernel has, so that a compiler can say what it lacks."""
    for reading in readings:
        if found := [passage for passage in reading if any(p.kind not in (Kind.COMMENT, Kind.OTHER) for p in passage)]:
            return "".join(piece.text for passage in found for piece in passage)
    blocks = [block for text in _answer_texts(reply) for block in _sections(text)[1::2] if _CODE_MARK.search(block)]
    return blocks[-1] if blocks else ""


def _find(reply: str, language: Language) -> str:
    readings = []
    for reading in _readings(reply, language):
        kernels = final_kernels(reading)
        if any(not kernel.sketch for kernel in kernels):
            return assemble(reading, kernels)
        readings.append(reading)
    for reading in readings:
        if kernels := final_kernels(reading):
            return assemble(reading, kernels)
    return _any_code(reply, readings)


def extract_code(completion: str, is_python: bool, standalone_kernel: str | None = None) -> str:
    """Return the reply's last whole kernel and what it needs, without drafts or usage; or "" if it holds no code.

    In standalone code the kernel is known only by its name.
    """
    language = python.PYTHON if is_python else cpp.standalone_cpp(standalone_kernel) if standalone_kernel else cpp.CPP
    code = _find(plain(completion), language).strip()
    return code and code + "\n"


def _is_docstring(node: object) -> bool:
    """Tell whether it is a docstring, or the `...` that stands in for one."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _python_tree(code: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
        for node in ast.walk(tree):
            for block in (value for _, value in ast.iter_fields(node) if isinstance(value, list)):
                block[:] = (each for each in block if not _is_docstring(each))
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _same_python(a: str, b: str) -> bool:
    # Some texts stall the parser, so it is only given one that has the other's words and about its size.
    bare = [python.without_comments(code) for code in (a, b)]
    words = [_PYTHON_WORD.findall(python.STRING_OR_COMMENT.sub(" ", code)) for code in bare]
    sizes = [len("".join(code.split())) for code in bare]
    if words[0] != words[1] or max(sizes) > 2 * min(sizes):
        return False
    tree = _python_tree(a)
    return tree is not None and tree == _python_tree(b)


def same_code(a: str, b: str, is_python: bool) -> bool:
    """Tell whether two programs are the same, ignoring comments, docstrings and layout."""
    if is_python:
        return _same_python(a, b)
    return list(filter(None, _CPP_TOKEN.findall(a))) == list(filter(None, _CPP_TOKEN.findall(b)))
