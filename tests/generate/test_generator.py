import ast
import hashlib
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import environment
from tests.support.kernels import checked, generated, kernel_source
from warpmill import KernelGenerator, KernelSpec
from warpmill.errors import UsageError, WarpmillError
from warpmill.generate.policies.kernel_types import SIZE_LIMITS
from warpmill.records.fingerprint import describe
from warpmill.records.spec import GENERATOR_VERSION, KERNEL_TYPES, MAX_SEED, SIZES

# If this fails, the output changed, which needs a new GENERATOR_VERSION. Without one, edit the digest only after
# correcting a false comment or docstring, and only if GOLDEN_CODE still holds.
GOLDEN = {2: "45cd73e81de9b08ab94d589060b37412a654d9c5f80803bac4dd8ceb44b6709e"}
# The same kernels without comments, docstrings and blank lines, as release 0.1.0 made them. Never edit a line.
GOLDEN_CODE = {2: "5f1592b5f2114e359c66562e75124ab56ed938a482cb640b06ea0160df75a599"}
BITS = ast.BitAnd | ast.BitOr | ast.BitXor | ast.LShift | ast.RShift
INFIX = ast.BinOp | ast.BoolOp | ast.Compare

specs = st.builds(KernelSpec, st.sampled_from([*KERNEL_TYPES]), st.integers(0, MAX_SEED), st.sampled_from([*SIZES]))


@cache
def sample():
    return generated(1000)


def digest(kernels):
    return hashlib.sha256("".join(kernel.source for kernel in kernels).encode()).hexdigest()


def body_of(function):
    return function.body[1:] if ast.get_docstring(function) else function.body


def functions(source):
    return [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]


def test_a_change_of_output_needs_a_new_generator_version():
    assert digest(sample()) == GOLDEN[GENERATOR_VERSION]


def bare_code(source):
    lines = re.sub(r'(?s)""".*?"""', "", source).splitlines()
    return "\n".join(line for line in lines if line.strip() and not line.lstrip().startswith("#"))


def test_a_released_version_keeps_its_code_whatever_becomes_of_its_comments():
    code = "".join(bare_code(kernel.source) for kernel in sample())
    assert hashlib.sha256(code.encode()).hexdigest() == GOLDEN_CODE[GENERATOR_VERSION]


def test_the_source_is_the_same_in_a_process_with_other_string_hashes():
    script = "from tests.generate.test_generator import digest, generated; print(digest(generated(150)))"
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment(PYTHONHASHSEED=7), capture_output=True, text=True
    )
    assert done.stdout.strip() == digest(sample()[:150])


@pytest.mark.fast
def test_a_policy_that_gives_no_kernel_is_an_error_and_not_a_hang(monkeypatch):
    monkeypatch.setattr("warpmill.generate.generator.LINE_WIDTH", 5)
    monkeypatch.setattr("warpmill.generate.generator.MAX_ATTEMPTS", 50)
    with pytest.raises(WarpmillError, match="no small loop kernel came of seed 3"):
        KernelGenerator().generate(KernelSpec("loop", 3, "small"))


@given(specs)
def test_every_variable_and_parameter_is_used(spec):
    for function in functions(KernelGenerator().generate(spec).source):
        names = [node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.Name)]
        read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        first = body_of(function)[0]
        thread = {n.id for n in ast.walk(first) if isinstance(n, ast.Name)} if "wp.tid" in ast.unparse(first) else set()
        named = {node.id for node in names if not node.id.startswith("_")}
        assert named | {arg.arg for arg in function.args.args} <= read | thread


@given(specs)
def test_the_body_keeps_to_its_size(spec):
    bodies = map(body_of, functions(KernelGenerator().generate(spec).source))
    lines = sum(ast.unparse(statement).count("\n") + 1 for body in bodies for statement in body)
    assert SIZE_LIMITS[spec.size].least <= lines <= SIZE_LIMITS[spec.size].most + 1


def parsed(text):
    """Dump an expression's tree, or return None if the text is no expression."""
    with suppress(SyntaxError):
        return ast.dump(ast.parse(f"({text})", mode="eval").body)


def needless_groups(text):
    """Find the parts of an expression that are in parentheses, although it means the same without them."""
    opened, whole = [], parsed(text)
    for match in re.finditer(r"[()]", text):
        if match[0] == "(":
            opened.append(match.start())
            continue
        start, end = opened.pop(), match.start()
        is_call = re.search(r"[\w\]]$", text[:start])
        if not is_call and parsed(f"{text[:start]} {text[start + 1 : end]} {text[end + 1 :]}") == whole:
            yield text[start + 1 : end]


def mixed_operands(value):
    """Find the operands that get parentheses for clarity: where a bit operator meets another, or `and` meets `or`."""
    for outer in ast.walk(value):
        for inner in ast.iter_child_nodes(outer):
            if isinstance(outer, INFIX) and isinstance(inner, INFIX):
                first, second = (getattr(node, "op", None) for node in (outer, inner))
                has_bits = isinstance(first, BITS) or isinstance(second, BITS)
                is_and_in_or = isinstance(first, ast.Or) and isinstance(second, ast.And)
                if is_and_in_or or (has_bits and type(first) is not type(second)):
                    yield ast.dump(inner)


@given(specs)
def test_there_are_no_needless_parentheses_and_nothing_less_itself(spec):
    source = KernelGenerator().generate(spec).source
    lines = source.splitlines()
    for node in (node for function in functions(source) for node in ast.walk(function)):
        if isinstance(node, ast.Assign):
            text = " ".join(lines[node.lineno - 1 : node.end_lineno]).partition(" = ")[2]
            # A value that is too long for one line needs parentheses around all of it.
            wrapped = [ast.dump(node.value)] * (node.lineno < node.end_lineno)
            assert set(map(parsed, needless_groups(text))) <= {*mixed_operands(node.value), *wrapped}, text
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div):
            assert ast.dump(node.left) != ast.dump(node.right)


def test_shapes_hardly_repeat():
    assert len({kernel.structure_hash for kernel in sample()}) >= 990


def test_every_helper_and_constant_is_used():
    for kernel in sample():
        module = ast.parse(kernel.source)
        defined = {getattr(node, "name", None) or node.targets[0].id for node in module.body[:-1] if defines(node)}
        read = {node.id for node in ast.walk(module) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        assert defined <= read, kernel.source


def defines(node):
    return not isinstance(node, ast.Import | ast.Expr)


def test_comments_and_docstrings_never_reach_the_ir(compiler):
    worded = [kernel for kernel in sample()[:40] if "# " in kernel.source and '"""' in kernel.source]
    modules = [ast.parse(kernel.source) for kernel in worded]
    for function in (node for module in modules for node in module.body if isinstance(node, ast.FunctionDef)):
        function.body = body_of(function)
    ours, bare = (checked(compiler, each, check="none") for each in (worded, list(map(ast.unparse, modules))))
    assert (
        [(row.ir_prelude, row.ir_forward) for row in ours] == [(row.ir_prelude, row.ir_forward) for row in bare] != []
    )


@pytest.mark.fast
def test_the_shape_ignores_names_literals_and_spelling_but_not_operations():
    shape = describe(kernel_source("a: wp.array[float]", "a[i] = a[i] * 2.0 + -1.0")).structure_hash
    renamed = kernel_source("b: wp.array(dtype=wp.float32)", '"""Doc."""', "b[i] = b[i] * 0.5 + 3.0")
    assert describe(renamed).structure_hash == shape
    assert describe(kernel_source("a: wp.array[float]", "a[i] = a[i] * 2.0 - 1.0")).structure_hash != shape
    # Splits follow this value, so it must never change.
    assert shape == "bdcc6d143d0c9bb95f464201d7e9a7da"


@pytest.mark.fast
@pytest.mark.parametrize("fields", [("nope", 0), ("loop", -1), ("loop", 1.5), ("loop", 2**63), ("loop", 0, "vast")])
def test_a_bad_spec_is_refused(fields):
    with pytest.raises(UsageError):
        KernelSpec(*fields)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("version", "cause"), [(1, "version 1 was removed"), (GENERATOR_VERSION + 1, "unknown generator version")]
)
def test_a_spec_of_another_generator_is_refused(version, cause):
    with pytest.raises(UsageError, match=cause):
        KernelGenerator().generate(KernelSpec("loop", 0, generator_version=version))
