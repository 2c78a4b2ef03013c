"""Making answers from nothing but a prompt, to see that it defines all that its signature needs."""

import re

from warpmill import prompts
from warpmill.compiler.ir import Ir, interfaces
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.protocol import Build, Fault, Generate, Generated
from warpmill.compiler.standalone import Standalone
from warpmill.records.targets import NATIVE, PTX, target_named
from warpmill.scoring.questions import Question
from warpmill.standalone.signature import read_signature


def empty_answer(prompt, task):
    """Give the signature that ends the prompt a body that does nothing."""
    signature = prompt.removesuffix("```\n").rpartition(f"\n```{'python' if task == 'python' else 'cpp'}\n")[2]
    if task != "python":
        return f"{signature}{{\n}}\n"
    rank = re.search(r"must give (\d) indices", prompt)
    indices = ", ".join(f"index{axis}" for axis in range(int(rank[1]) if rank else 1))
    return f"    {indices} = wp.tid()\n".join(signature.rsplit("    ...\n", 1))


def _empty(row, task):
    return empty_answer(prompts.prompt(row, task), task)


def _build(target, standalone=False):
    return Build(backend=PTX if target == "cuda" else NATIVE, standalone=standalone)


def _own(row, direction):
    return interfaces(Ir(row["ir_prelude"], row["ir_forward"], row["ir_backward"]))[direction]


def _python_faults(compiler, rows, target):
    """List the rows whose empty kernel Warp refuses, or gives other arguments or another rank than the row's."""
    made = answer_each(compiler, Generate(target=target_named(target)), [_empty(row, "python") for row in rows])
    found = (each if isinstance(each, Fault) else interfaces(each.ir)["forward"].argument_types for each in made)
    return [
        (row["id"], its) for row, its in zip(rows, found, strict=True) if its != _own(row, "forward").argument_types
    ]


def _ir_faults(compiler, rows, target, task):
    """List the rows whose empty function does not compile with a launcher, or has another signature than the row's."""
    irs = []
    for row in rows:
        structs, end, function = _empty(row, task).rpartition("};\n\n")
        irs.append(Ir(structs + end, *((function, None) if task == "forward" else ("", function))))
    built = answer_each(compiler, _build(target), [(Generated(ir=ir), ()) for ir in irs])
    found = (each if isinstance(each, Fault) else interfaces(ir)[task] for ir, each in zip(irs, built, strict=True))
    return [(row["id"], its) for row, its in zip(rows, found, strict=True) if its != _own(row, task)]


def _standalone_faults(compiler, rows, target, task):
    """List the rows whose empty function does not compile after what its prompt gave."""
    texts = []
    for row in rows:
        question, empty = Question.of(row, task), _empty(row, task)
        name, given = question.function_name, question.given
        assert read_signature(empty, name, given) == read_signature(question.truth, name, given)
        # Without C linkage, kernels of one name can share a unit.
        texts.append(Standalone(parts={"answer": f"{given}\n{empty}".replace('extern "C" ', "")}, functions={}))
    built = answer_each(compiler, _build(target, standalone=True), [(text, ()) for text in texts])
    return [(row["id"], each) for row, each in zip(rows, built, strict=True) if isinstance(each, Fault)]


def faults(compiler, rows, target, task):
    """List each row for which an answer that holds only the prompt's signature does not compile, or cannot be bound."""
    rows = [row for row in rows if row["target"] == target and prompts.answer(row, task)]
    assert rows
    if task == "python":
        return _python_faults(compiler, rows, target)
    return (_standalone_faults if task in prompts.STANDALONE_TASKS else _ir_faults)(compiler, rows, target, task)
