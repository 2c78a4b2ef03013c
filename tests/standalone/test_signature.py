"""Reading a kernel's signature from standalone text, and binding its parameters."""

import pytest

from warpmill.reference.machine.types import FLOAT, Array, Struct
from warpmill.standalone.signature import Binding, Role, SignatureError, bind, read_signature

pytestmark = pytest.mark.fast
MATRIX = Array(FLOAT, 2)
PARAMS = {"x": MATRIX, "x_grad": MATRIX, "new": MATRIX, "dim1": FLOAT, "s": Struct("S", (("a", MATRIX),))}


@pytest.mark.parametrize(
    "code",
    [
        'extern "C" __global__ void __launch_bounds__(64) f(const vec<3, float>* x, unsigned int n) {}',
        "#define N 8\n__global__ __launch_bounds__(N * N, 2)\nvoid f_ (vec<3,float> const *__restrict__ x, // a, b)\n"
        "unsigned /* { */ int n = 0)\n{ }",
        'const int T = 64u;\nextern "C" {__global__ void __launch_bounds__(T) f(vec<3,float> x[], unsigned int n) {} }',
        "__global__ void f(int);\n__global__ void __launch_bounds__(64) f_(vec<3, float>* x, unsigned int& n) {}\n"
        '__device__ float f(float a) { puts("}"); return a; }\n__global__ void f_backward() {}',
    ],
)
def test_a_signature_is_read_however_it_is_written(code):
    signature = read_signature(code, "f")
    assert [(name, type_.replace(" ", "")) for name, type_ in signature.parameters] == [
        ("x", "vec<3,float>*"),
        ("n", "unsignedint"),
    ]
    assert (signature.launch_bounds, signature.is_global) == (64, True)


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("// void f() {}\nvoid f(int n);", "does not define a function `f`"),
        ("void f(float*, int n) {}", "parameter 1 must be a type and a name"),
        ("void f(int a, unsigned int) {}", "parameter 2 must be"),
        ("void __launch_bounds__(2048) f() {}", "from 1 to 1024"),
        ("#define N N\nvoid __launch_bounds__(N) f() {}", "from 1 to 1024"),
        ("(" * 100_000 + "/*" + "{" * 100_000, "does not define"),
    ],
    ids=range(6),
)
def test_a_text_that_cannot_be_launched_says_why(code, complaint):
    with pytest.raises(SignatureError, match=complaint):
        read_signature(code, "f")


def test_an_authors_name_comes_first_and_underscores_give_way():
    expected = {
        "x_grad": Binding(Role.VALUE, "x_grad"),
        "x_grad_": Binding(Role.GRADIENT, "x"),
        "x_grad_shape1": Binding(Role.LENGTH, "x_grad", 1),
        "new_": Binding(Role.VALUE, "new"),
        "new_shape0": Binding(Role.LENGTH, "new", 0),
        "dim1": Binding(Role.VALUE, "dim1"),
        "dim1_": Binding(Role.DIM, axis=1),
        "s_grad": Binding(Role.GRADIENT, "s"),
    }
    assert {name: bind(name, PARAMS, rank=2, backward=True) for name in expected} == expected


@pytest.mark.parametrize("name", ["n", "dim2", "x_shape2", "s_shape0", "new_grad"])
def test_a_name_that_means_nothing_is_refused(name):
    with pytest.raises(SignatureError, match=f"its parameter `{name}`"):
        bind(name, PARAMS, rank=2, backward=False)
