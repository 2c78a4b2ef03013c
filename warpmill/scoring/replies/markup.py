"""What surrounds the code in a reply: reasoning, tags and Markdown."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

_THOUGHT = "think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis"
_OPENS_THOUGHT = rf"(?<!\w)<(?:\w+:)?(?:{_THOUGHT})>|(?<!\w)\[think\]|◁think▷|<\|begin_of_thought\|>"
_CLOSES_THOUGHT = (
    rf"</(?:\w+:)?(?:{_THOUGHT})>|\[/think\]|◁/think▷|<\|end_of_thought\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal"
)
# A tag between backticks is only spoken of.
_THOUGHT_TAG = re.compile(rf"`<[/\w]+>`(?!`)|(?P<opens>{_OPENS_THOUGHT})|(?P<closes>{_CLOSES_THOUGHT})", re.IGNORECASE)
_ANSWER = "answer|final_answer|final|solution|output|code"
# After a name, `<output>` is a template's argument.
_ANSWER_TAG = re.compile(rf"(?<![\w`])<(?:{_ANSWER})(?: [^<>\n]*)?>|(?P<closes></(?:{_ANSWER})>)", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c][\w\u2581]+[|\uff5c]>|</s>|<end_of_turn>|<eos>|</?pre>")
_QUOTE = re.compile(r"(?>(?:^[ \t]*+>.*+\n?)+)", re.MULTILINE)
_QUOTE_MARKS = re.compile(r"^(?>(?:[ \t]*+> ?)+)", re.MULTILINE)
_WORTH_UNQUOTING = re.compile(r"```|~~~|@\w+\.kernel|_kernel_(?:for|back)ward")
_LANGUAGE = re.compile(r"\s*+[\w+#-]*+\s*+")

# Its rules for quotes and for inline markup take quadratic time on some texts.
_MARKDOWN = MarkdownIt("zero").enable(["code", "fence", "list"]).disable(["inline", "text_join"])
# A line can cost the parser 50 µs. Longer replies are read as plain text, in which a fence is one more line of prose.
_MAX_MARKDOWN_LINES = 20_000


def _without_reasoning(reply: str) -> tuple[str, str]:
    """What is said, and a last thought that was never closed."""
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


def answer_texts(reply: str) -> Iterator[str]:
    """Where the answer may be, the likeliest place first. Finished reasoning is never one."""
    for text in _without_reasoning(reply):
        for part in (_tagged_answer(text), text):
            if part.strip():
                yield _QUOTE.sub(_unquoted, _SPECIAL_TOKEN.sub("\n", _ANSWER_TAG.sub("\n", part)))


def sections(text: str) -> list[str]:
    """In turn, the text outside fences and the code inside one."""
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
