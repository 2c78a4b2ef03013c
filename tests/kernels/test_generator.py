import ast
import hashlib
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import environment
from tests.support.kernels import generated, kernel_source
from warpmill import KernelGenerator, KernelSpec
from warpmill.errors import UsageError, WarpmillError
from warpmill.kernels.fingerprint import describe
from warpmill.kernels.generate.policies.versions import KERNEL_TYPES, NEWEST_VERSION, SIZES, VERSIONS
from warpmill.kernels.spec import MAX_SEED

# If this fails, the output changed: make the change a new version and add its line. Never edit a line.
GOLDEN = {1: "bdb9a02a663c7034653d81a927fbfa70aab2594fcaa210831ab2a940d57ace22"}

specs = st.builds(KernelSpec, st.sampled_from(KERNEL_TYPES), st.integers(0, MAX_SEED), st.sampled_from(list(SIZES)))


def digest(count):
    return hashlib.sha256("".join(kernel.source for kernel in generated(count)).encode()).hexdigest()


def functions(source):
    return [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]


def test_a_change_of_output_needs_a_new_generator_version():
    assert digest(1000) == GOLDEN[NEWEST_VERSION]


def test_the_source_is_the_same_in_a_process_with_other_string_hashes():
    script = "from tests.kernels.test_generator import digest; print(digest(100))"
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment(PYTHONHASHSEED=7), capture_output=True, text=True
    )
    assert done.stdout.strip() == digest(100)


def test_a_policy_that_gives_no_kernel_is_an_error_and_not_a_hang(monkeypatch):
    monkeypatch.setattr("warpmill.kernels.generate.generator.LINE_WIDTH", 5)
    with pytest.raises(WarpmillError, match="no small loop kernel came of seed 3"):
        KernelGenerator().generate(KernelSpec("loop", 3, "small"))


def test_versions_live_side_by_side(monkeypatch):
    spec = KernelSpec("loop", 0, "small", 1)
    before = KernelGenerator().generate(spec)
    monkeypatch.setitem(VERSIONS, 2, replace(VERSIONS[1], policies={"wheel": VERSIONS[1].policies["vector"]}))
    assert "wp.vec" in KernelGenerator().generate(KernelSpec("wheel", 0, "small", 2)).source
    assert KernelGenerator().generate(spec) == before
    with pytest.raises(UsageError, match="unknown kernel type 'wheel'"):
        KernelSpec("wheel", 0, "small", 1)


@given(specs)
def test_every_variable_and_parameter_is_used(spec):
    for function in functions(KernelGenerator().generate(spec).source):
        names = [node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.Name)]
        read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        first = function.body[0]
        thread = {n.id for n in ast.walk(first) if isinstance(n, ast.Name)} if "wp.tid" in ast.unparse(first) else set()
        assert {node.id for node in names} | {arg.arg for arg in function.args.args} <= read | thread


@given(specs)
def test_the_body_keeps_to_its_size(spec):
    bodies = [function.body for function in functions(KernelGenerator().generate(spec).source)]
    lines = sum(body[-1].end_lineno - body[0].lineno + 1 for body in bodies)
    assert SIZES[spec.size].least <= lines <= SIZES[spec.size].most + 1


@given(specs)
def test_there_are_no_needless_parentheses_and_nothing_less_itself(spec):
    source = KernelGenerator().generate(spec).source
    for node in (node for function in functions(source) for node in ast.walk(function)):
        if isinstance(node, ast.Assign):
            assert ast.get_source_segment(source, node.value).count("(") == ast.unparse(node.value).count("(")
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div):
            assert ast.dump(node.left) != ast.dump(node.right)


def test_shapes_hardly_repeat():
    assert len({kernel.structure_hash for kernel in generated(1000, first=5000)}) >= 990


def test_the_shape_ignores_names_literals_and_spelling_but_not_operations():
    shape = describe(kernel_source("a: wp.array[float]", "a[i] = a[i] * 2.0 + -1.0")).structure_hash
    renamed = kernel_source("b: wp.array(dtype=wp.float32)", '"""Doc."""', "b[i] = b[i] * 0.5 + 3.0")
    assert describe(renamed).structure_hash == shape
    assert describe(kernel_source("a: wp.array[float]", "a[i] = a[i] * 2.0 - 1.0")).structure_hash != shape
    # Splits follow this value, so it must never change.
    assert shape == "bdcc6d143d0c9bb95f464201d7e9a7da"


@pytest.mark.parametrize("fields", [("nope", 0), ("loop", -1), ("loop", 1.5), ("loop", 2**63), ("loop", 0, "huge")])
def test_a_bad_spec_is_refused(fields):
    with pytest.raises(UsageError):
        KernelSpec(*fields)


def test_a_spec_of_another_generator_is_refused():
    with pytest.raises(UsageError, match="version"):
        KernelGenerator().generate(KernelSpec("loop", 0, generator_version=NEWEST_VERSION + 1))
