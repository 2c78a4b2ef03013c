"""Meshes, BVHs and hash grids: the reference's brute force against Warp's trees and grids."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

from tests.support.commands import environment
from tests.support.kernels import checked, kernel_source, verdict
from warpmill.checking.oracle import oracle_for
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.protocol import Build, Generate
from warpmill.dataset.repro import repro_script
from warpmill.records.results import Check
from warpmill.records.states import CheckLevel, Verdict
from warpmill.records.targets import CPU, NATIVE
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.handles import FIRST_HANDLE
from warpmill.reference.machine.lanes import Mode

PARAMS = "g: wp.uint64, p: wp.array[wp.vec3], d: wp.array[wp.vec3], out: wp.array[wp.vec3], n: wp.array[int]"
FORWARD_ONLY = "@wp.kernel(enable_backward=False)"
VARIABLES = "t = float(0.5); u = float(0.25); v = float(0.125); s = float(3.0); f = int(7); m = wp.vec3(2.0)"


def smooth(*body):
    return kernel_source(PARAMS, *body)


def discrete(*body):
    return kernel_source(PARAMS, *body, decorator=FORWARD_ONLY)


def closest(builtin, *options):
    """Both forms of a query for a point."""
    sign = [] if "no_sign" in builtin else ["s"]
    limit = "4.5" if "furthest" in builtin else "0.6"
    return smooth(
        VARIABLES,
        f"q = wp.{builtin}({', '.join(['g', 'p[i]', limit, *options])})",
        "if q.result:",
        "    out[i] = wp.mesh_eval_position(g, q.face, q.u, q.v) * (q.sign + 2.0) + p[i]",
        f"if wp.{builtin}({', '.join(['g', 'p[i]', limit, *sign, 'f, u, v', *options])}):",
        "    out[i] += wp.mesh_eval_velocity(g, f, u, v) * s",
        "n[i] = int(q.result) + int(s)",
    )


def members(query, step=None, *limit):
    """A bit for each item found, whatever the order."""
    loop = f"while wp.{step}({', '.join(['q', 'j', *limit])}):" if step else "for j in q:"
    return (
        "j = int(0)" if step else "pass",
        f"q = wp.{query}",
        "bits = int(0)",
        loop,
        "    bits += 1 << j",
        "n[i] = bits",
    )


SMOOTH = {
    "point": closest("mesh_query_point"),
    "no sign": closest("mesh_query_point_no_sign"),
    "normal": closest("mesh_query_point_sign_normal", "0.0005"),
    "parity": closest("mesh_query_point_sign_parity", "3"),
    "winding": closest("mesh_query_point_sign_winding_number", "2.0", "0.5"),
    "ray": smooth(
        "q = wp.mesh_query_ray(g, p[i], d[i], 1.5)",
        "if q.result:",
        "    out[i] = wp.vec3(q.t, q.u, q.v) + q.normal * wp.sign(q.sign)",
        "n[i] = q.face + 100 * int(q.result)",
    ),
    "arrays": smooth(
        "mesh = wp.mesh_get(g)",
        "k = mesh.indices[3 * i + 1]",
        "a = mesh.points[i] + mesh.velocities[k] + wp.mesh_eval_face_normal(g, i)",
        "out[i] = wp.cw_mul(p[i], a + wp.mesh_get_point(g, 2 * i) - wp.mesh_get_velocity(g, i + 20))",
        "n[i] = wp.mesh_get_index(g, i + 5) + 10 * mesh.indices.shape[0] + 1000 * len(mesh.points)",
    ),
    "neighbours": smooth(
        "k = wp.hash_grid_point_id(g, i)",
        "total = wp.vec3()",
        "for j in wp.hash_grid_query(g, p[k], 0.4):",
        "    total += wp.cw_mul(p[j], d[k])",
        "out[k] = total",
        "n[i] = k",
    ),
}
BOX = "p[i] - wp.vec3(0.3), p[i] + wp.vec3(0.4)"
DISCRETE = {
    "face": discrete("q = wp.mesh_query_point(g, p[i], 9.0)", "n[i] = q.face", "out[i] = wp.vec3(q.u, q.v, q.sign)"),
    "old ray": discrete(
        VARIABLES,
        "found = wp.mesh_query_ray(g, p[i], d[i], 1.5, t, u, v, s, m, f)",
        "out[i] = wp.vec3(t, u, v) + m * s",
        "n[i] = f + 100 * int(found)",
    ),
    "counts": discrete(
        "n[i] = wp.mesh_query_ray_count_intersections(g, p[i], d[i])",
        "if wp.mesh_query_ray_anyhit(g, p[i], wp.vec3(0.0, 1.0, 0.0), 1.0, wp.mesh_get_group_root(g, i % 4)):",
        "    n[i] += 10",
    ),
    "box": discrete(*members(f"bvh_query_aabb(g, {BOX})", "bvh_query_next")),
    "group": discrete(
        *members("bvh_query_sphere(g, p[i], d[i][0], wp.bvh_get_group_root(g, i % 4))", "bvh_query_next")
    ),
    "bvh ray": discrete(*members("bvh_query_ray(g, p[i], d[i])", "bvh_query_next", "0.7")),
    "capsule": discrete(*members("bvh_query_capsule(g, p[i], d[i], 0.3)", "bvh_query_next", "1.0")),
    "faces in a box": discrete(*members(f"mesh_query_aabb(g, {BOX})", "mesh_query_aabb_next")),
    "faces in a sphere": discrete(*members("mesh_query_sphere(g, p[i], 0.9)", "mesh_query_next")),
    "a mesh's bvh": discrete(
        "b = wp.mesh_get_bvh(g)",
        *members("bvh_query_ray(b, p[i], d[i], wp.bvh_get_group_root(b, i % 4))", "bvh_query_next"),
    ),
    "cells": discrete(*members("hash_grid_query(g, p[i] * 3.0, wp.abs(d[i][0]))", "hash_grid_query_next")),
    "cells of a group": discrete(*members("hash_grid_query(g, p[i], 0.8, i % 4)")),
}
WRONG_ADJOINTS = {
    # The furthest point is a corner, which does not move. The adjoint is that of the face's closest point.
    "furthest": closest("mesh_query_furthest_point_no_sign"),
    # The adjoint takes a miss for a hit on face 0.
    "miss": smooth("q = wp.mesh_query_point(g, p[i] * 0.2, 0.1)", "out[i] = p[i] + wp.vec3(q.u, q.v, 0.0)"),
    # A ray's `sign` is an area that varies with the direction, and the adjoint takes it for a constant.
    "sign": smooth("out[i] = p[i] * wp.mesh_query_ray(g, p[i] * 0.2, d[i], 99.0).sign"),
}
NESTED = kernel_source(
    "world: World, shapes: wp.array[Shape], p: wp.array[wp.vec3], out: wp.array[wp.vec3], ids: wp.array[wp.uint64]",
    "shape = shapes[i]",
    "out[i] = wp.mesh_get_point(shape.mesh, i) * shape.scale + p[wp.hash_grid_point_id(world.grid, i)]",
    "q = wp.bvh_query_sphere(world.trees[i], p[i], 0.5)",
    "j = int(0)",
    "while wp.bvh_query_next(q, j):",
    "    out[i] += p[j]",
    "ids[i] = wp.where(i < 6, shape.mesh, shape.key + wp.uint64(1))",
    before="@wp.struct\nclass Shape:\n    scale: float\n    mesh: wp.uint64\n    key: wp.uint64\n\n"
    "@wp.struct\nclass World:\n    size: int\n    grid: wp.uint64\n    trees: wp.array[wp.uint64]",
    decorator=FORWARD_ONLY,
)


def test_every_builtin_gives_what_warp_gives(compiler):
    sources = SMOOTH | DISCRETE
    rows = dict(zip(sources, checked(compiler, sources.values()), strict=True))
    assert {name: (*verdict(row), row.detail) for name, row in rows.items()} == {
        name: ("passed", "passed" if name in SMOOTH else "no_backward", None) for name in sources
    }


def test_warps_wrong_adjoints_are_caught(compiler):
    assert [verdict(row) for row in checked(compiler, WRONG_ADJOINTS.values())] == [("passed", "mismatch")] * 3


def test_handles_in_structs_and_arrays_become_ids_and_come_back(compiler, tmp_path):
    (row,) = checked(compiler, [NESTED], "cuda")
    assert (row.forward_check, row.backend) == ("passed", "cuda-on-host")
    kinds = sorted(body["kind"] for body in json.loads(row.test_case)["geometry"].values())
    assert kinds == ["bvh", "bvh", "hash_grid", "mesh", "mesh"]
    (tmp_path / "repeat.py").write_text(repro_script(NESTED, [vars(row)]))
    done = subprocess.run(
        [sys.executable, tmp_path / "repeat.py"],
        env=environment(WARP_CACHE_PATH=tmp_path),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok        ids" in done.stdout


def test_faults_in_the_ir_are_caught(compiler):
    source = SMOOTH["ray"]
    (made,), oracle = answer_each(compiler, Generate(target=CPU), [source]), oracle_for(source)
    shorter = dataclasses.replace(made.ir, forward=made.ir.forward.replace("= 1.5;", "= 0.15;"))
    flat = dataclasses.replace(made.ir, backward=made.ir.backward.replace("wp::adj_mesh_query_ray(", "// "))
    items = [(dataclasses.replace(made, ir=ir), oracle.launches(False)) for ir in (shorter, flat)]
    unjudged = Check(kernel_id="", level=CheckLevel.RUN, forward_check=Verdict.NOT_RUN, backward_check=Verdict.NOT_RUN)
    first, second = (oracle.judge(result, unjudged) for result in answer_each(compiler, Build(backend=NATIVE), items))
    assert (first.forward_check, *verdict(second)) == ("mismatch", "passed", "mismatch")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (["n[i] = wp.mesh_get_index(wp.uint64(5), i)"], "that is none"),
        (["n[i] = wp.mesh_get_index(g, i) + wp.hash_grid_point_id(g, i)"], "two kinds"),
        (["out[i] = wp.mesh_get_point(g, i + 36)"], "outside a mesh"),
        (["mesh = wp.mesh_get(g)", "mesh.points[i] = p[i]"], "an assignment to"),
        (["out[i] = p[i] * wp.mesh_query_point(g, wp.mesh_get_point(g, i), 1.0).sign"], "tell its side"),
        (["out[i] = p[i] * wp.mesh_query_point(g, wp.vec3(20.0, 0.0, 0.0), 99.0).u"], "too far"),
        (["n[i] = wp.mesh_query_ray(g, p[i], wp.mesh_get_point(g, i) - p[i], 9.0).face"], "grazes"),
        (members("bvh_query_ray(g, p[i], d[i], 3)", "bvh_query_next"), "no group's"),
        ([*members("hash_grid_query(g, p[i], 1.0)"), "for k in q:", "    n[i] += 1"], "used again"),
    ],
)
def test_what_warp_leaves_undefined_is_declined(body, reason):
    assert reason in oracle_for(discrete(*body))


@pytest.mark.parametrize(
    ("result", "is_open"),
    [
        ("wp.mesh_eval_position(g, q.face, q.u, q.v)", False),
        ("wp.mesh_eval_face_normal(g, q.face)", True),
        ("wp.vec3(float(wp.mesh_get_group_root(g, 1) % 100))", True),
    ],
)
def test_what_warp_leaves_open_varies_with_the_schedule(result, is_open):
    module = Module(discrete("q = wp.mesh_query_point(g, wp.vec3(9.0), 99.0)", f"out[i] = {result}"))
    args = {name: np.zeros((1, 1, 3)) for name in ("p", "d", "out")}
    args |= {"g": np.array([FIRST_HANDLE], np.uint64), "n": np.zeros((1, 1), np.int32)}
    first, second = (run(module, (1,), args, Mode(schedule=n)).buffers["out"].data for n in (0, 1))
    assert np.allclose(first, second, atol=1e-5) != is_open
