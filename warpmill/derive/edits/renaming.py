"""Saying some of a kernel's words in another way, in every name that has them."""

import ast

from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.edits.naming import SYNONYMS, is_free
from warpmill.derive.syntax.code import Patch
from warpmill.derive.syntax.program import Program
from warpmill.derive.syntax.writing import substitutions
from warpmill.records.rng import Rng

_MOST_WORDS = 3


def rename(program: Program, rng: Rng) -> Program | None:
    kernel = kernel_of(program)
    code, names = kernel.code, {name: name for name in kernel.locals}
    words = list(dict.fromkeys(word for name in names for word in name.split("_")))
    taken, wanted = set(program.global_names | code.names), rng.between(1, _MOST_WORDS)
    for word in rng.shuffled([word for word in words if word in SYNONYMS]):
        other = rng.pick(SYNONYMS[word])
        changed = {
            old: "_".join(other if each == word else each for each in new.split("_"))
            for old, new in names.items()
            if word in old.split("_")
        }
        # An author who uses both words means two things by them.
        if wanted and other not in words and all(is_free(name, taken) for name in changed.values()):
            names, wanted = names | changed, wanted - 1
            taken.update(changed.values())
    patches = substitutions(code, names, *kernel.node.body)
    for arg in code.find(ast.arg, kernel.node):
        patches.append(Patch(code.start(arg), code.start(arg) + len(arg.arg), names.get(arg.arg, arg.arg)))
    text = code.patched(patches)
    return None if text == code.text else program.with_kernel(text)
