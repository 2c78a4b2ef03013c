"""The comments and docstrings of generated kernels say only what the code does."""

import ast
import re

import pytest

from tests.support.kernels import generated
from warpmill.generate.composition.wording import uncapitalized
from warpmill.generate.policies.kernel_types import POLICIES


@pytest.fixture
def wordy(monkeypatch):
    """Makes the sources of one type's kernels as an author would who comments everything and has these habits."""

    def sources(kernel_type, count, size, *habits):
        wording = ("comments", "step_has_a_comment", "docstrings", "helper_has_a_docstring", "documents_arguments")
        for name in (*wording, *habits):
            monkeypatch.setitem(POLICIES[kernel_type].chances, name, 1.0)
        return [kernel.source for kernel in generated(count, size=size, types=(kernel_type,))]

    return sources


def source_of(seed):
    return generated(1, seed)[0].source


def kernel_of(source):
    return ast.parse(source).body[-1]


def arguments(source):
    """What the kernel's docstring says of each parameter."""
    return dict(re.findall(r"^    (\w+): (.*)", ast.get_docstring(kernel_of(source)) or "", re.MULTILINE))


def test_a_mahalanobis_distance_needs_the_whole_inverse(wordy):
    assert "Mahalanobis" not in source_of(2339)
    sources = wordy("linalg", 120, "large")
    half_solved = [each for each in sources if "solve l y = r" in each.lower()]
    assert half_solved and not any("Mahalanobis" in each for each in half_solved)
    assert any("Mahalanobis" in each for each in sources)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("seed", "code", "false", "true"),
    [
        pytest.param(85, "-wp.abs(wp.clamp(", "negated logit", "result derived from the pre-activation", id="chain"),
        pytest.param(96, "a[idx] - target", "value error", "result derived from the value", id="loose name"),
        pytest.param(3101, "= wp.sin(", "derived", "Compute the sin tendency", id="one operation keeps its name"),
        pytest.param(330, "wp.norm_huber(", "damped step", "# A diag(w) A^T", id="merged into a formula"),
        pytest.param(279, "update * step_scale", "derived", "# Take a damped step", id="not merged"),
        pytest.param(552, "+= wp.abs(a_ij)", "the absolute row sum", "partial absolute row sum", id="one term"),
        pytest.param(3024, "for k in range(4)", "of an entry", "largest magnitude in the row", id="all terms"),
        pytest.param(1349, "tile_diag_add", "normal matrix", "# ", id="changed before it is stored"),
        pytest.param(4359, "& FLAG_FROZEN", "keep their previous results", "# ", id="guard after a write"),
        pytest.param(8, "& FLAG_FROZEN", "for every", "# Frozen entries keep their previous results", id="guard first"),
        pytest.param(2014, "wp.atomic_sub(", "Net free energy", "Negated total free energy", id="subtracted"),
        pytest.param(200, "wp.tid()", "all results at once", "the remaining results at once", id="stored earlier"),
        pytest.param(
            7532, "@wp.func", "each body.\n        pose_b", "body_pose: Pose of the first body", id="one of many"
        ),
        pytest.param(1347, "NeighborMode", "hich neighbor applies", "hich formula applies to each", id="tag in a loop"),
        pytest.param(254, "cumulative <", "largest score", "index of the chosen class", id="given by another recipe"),
    ],
)
def test_the_wording_follows_the_code(seed, code, false, true):
    source = source_of(seed)
    assert code in source and true in source
    assert false not in source


def test_only_a_kernel_that_writes_every_cell_says_so(wordy):
    sources = wordy("conditional", 120, "medium")
    claiming = [each for each in sources if " for every " in (ast.get_docstring(kernel_of(each)) or "")]
    assert len(claiming) > 5
    for kernel in map(kernel_of, claiming):
        exits = [each for each in kernel.body if isinstance(each, ast.If) and isinstance(each.body[0], ast.Return)]
        # Threads past the end of the data have no cell.
        assert all(re.search(r">= |not \w+ < used", ast.unparse(each.test)) for each in exits), ast.unparse(kernel)


def test_an_array_that_is_read_without_a_test_is_not_called_optional(wordy):
    optional, needed = [], []
    for source in wordy("gather_scatter", 120, "large", "optional_arrays", "array_is_optional"):
        kernel = kernel_of(source)
        plain = [each for each in kernel.body if isinstance(each, ast.Assign) and " if " not in ast.unparse(each)]
        read = {node.id for each in plain for node in ast.walk(each) if isinstance(node, ast.Name)}
        for name, text in arguments(source).items():
            if re.search(rf"\bif {name}\b", source):
                (needed if name in read else optional).append(text)
    assert needed and not any("optional" in text for text in needed)
    assert any(text.endswith(", optional.") for text in optional)


def test_a_description_gives_a_width_only_if_the_array_has_it(wordy):
    widths = set()
    for source in wordy("integer", 120, "medium", "converts_storage"):
        types = {arg.arg: ast.unparse(arg.annotation) for arg in kernel_of(source).args.args}
        widths |= {types[name] for name, text in arguments(source).items() if re.match(r"64-bit \w+\.$", text)}
    assert widths and all("int64" in each for each in widths)


@pytest.mark.fast
def test_a_matrix_named_a_is_not_taken_for_an_article():
    assert uncapitalized("A diag(w) A^T, with squared weights.").startswith("A diag")
    assert uncapitalized("A few steps of power iteration.").startswith("a few")
