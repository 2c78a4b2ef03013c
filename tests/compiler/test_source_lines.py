import ast
import re

import pytest

from tests.support.commands import read_rows, warpmill
from tests.support.kernels import checked, kernel_source
from tests.support.ledgers import execute
from warpmill.models.schema import open_database
from warpmill.records.line_map import LineMap

NESTED = kernel_source(
    "a: wp.array(dtype=float), n: int, out: wp.array(dtype=float)",
    "s = wp.sqrt(a[i])  # <L 99>",
    "for j in range(n):",
    "    if a[j] > 0.0:",
    "        s += wp.sin(a[j])",
    "    else:",
    "        for k in range(n):",
    "            s += wp.cos(a[k])",
    "out[i] = wp.exp(s)",
)
# How some lines of its IR begin, forward or adjoint, and how the statement that they come from does.
ORIGINS = {
    r"var_\d+ = wp::sqrt|wp::adj_sqrt": "s = wp.sqrt",
    r"var_\d+ = wp::sin|wp::adj_sin": "s += wp.sin",
    r"var_\d+ = wp::cos|wp::adj_cos": "s += wp.cos",
    r"wp::(adj_)?array_store": "out[i] =",
    r"if \(!?var_\d+\) \{|else \{|var_\d+ = wp::where|wp::adj_where": "if a[j]",
    r"(goto )?(start|end)_for_0": "for j",
    r"(goto )?(start|end)_for_[1-9]": "for k",
    r"const |wp::float32 |for \(size_t|extern |static ": None,
}
# Builtins that Warp calls only where the source does.
CALL = re.compile(r"wp::(?:adj_)?(sin|cos|sqrt|exp|dot|cross|length|normalize|clamp|quat_rotate)\(")


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("options", ["", 'wp.set_module_options({"lineinfo": True})\n'])
def test_code_belongs_to_its_statement_and_scaffolding_to_none(compiler, target, options):
    source = NESTED.replace("@wp.kernel", f"{options}@wp.kernel")
    (row,) = checked(compiler, [source], target, "none")
    lines, statements = LineMap.unpacked(row.line_map), [None, *map(str.strip, source.split("\n"))]
    for code, numbers in ((row.ir_forward, lines.forward), (row.ir_backward, lines.backward)):
        (_, first), *pairs = zip(code.splitlines(), numbers, strict=True)
        assert statements[first] == "@wp.kernel"
        for pattern, start in ORIGINS.items():
            (statement,) = {statements[number or 0] for line, number in pairs if re.match(pattern, line.strip())}
            assert statement is None if start is None else statement.startswith(start)


def test_every_exported_call_is_mapped_to_a_statement_that_makes_it(first_rows):
    calls = 0
    for row in first_rows:
        simple = (n for n in ast.walk(ast.parse(row["python_source"])) if isinstance(n, ast.stmt))
        # `ast.walk` gives a statement before those inside it, so each line gets its innermost.
        statements = {line: node for node in simple for line in range(node.lineno, node.end_lineno + 1)}
        for direction, numbers in row["line_map"].items():
            for line, number in zip((row[f"ir_{direction}"] or "").splitlines(), numbers or (), strict=True):
                if call := CALL.search(line):
                    calls += 1
                    assert f"wp.{call[1]}" in ast.unparse(statements[number]), (row["id"], line)
    assert calls > 300


@pytest.mark.fast
def test_a_map_from_the_sandbox_must_fit_the_texts():
    lines = LineMap((None, 2, 2), None)
    assert LineMap.unpacked(lines.packed()) == lines
    assert lines.fits("a\nb\n", "x\ny\nz\n", None)
    assert not lines.fits("a\nb\n", "x\ny\n", None)
    assert not lines.fits("a\nb\n", "x\ny\nz\n", "x\n")
    assert not LineMap((2**40,), None).fits("a\n", "x\n", None)


def test_recheck_gives_older_rows_their_domain_and_the_map_of_an_unchanged_text(tmp_path):
    on_cpu = ("--target", "cpu", "--jobs", 1)
    warpmill("run", "--count", 2, "--size", "small", "--check", "none", "--out", "before", *on_cpu, cwd=tmp_path)
    first, second = read_rows(tmp_path / "before")
    database = open_database(str(tmp_path / "warpmill.db"))
    execute(database, "UPDATE artifacts SET line_map = NULL")
    execute(database, "UPDATE kernels SET domain = NULL")
    execute(database, f"UPDATE artifacts SET ir_prelude = ir_prelude || ';' WHERE kernel_id = '{second['id']}'")
    warpmill("recheck", "--out", "after", "--jobs", 1, cwd=tmp_path)
    assert first["line_map"] and first["domain"] and second["domain"]
    after = [(row["domain"], row["line_map"]) for row in read_rows(tmp_path / "after")]
    assert after == [(first["domain"], first["line_map"]), (second["domain"], None)]
