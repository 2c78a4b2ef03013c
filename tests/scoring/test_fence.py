"""What the text of a C++ answer may not hold. cases/answers/tampering.toml has those that need a compiler."""

import pytest

from warpmill.scoring.child.fence import fenced
from warpmill.scoring.child.preprocessing import without_includes

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    "code",
    [
        "void f() { warpmill::thread = 1; }",
        'extern "C" void __tsan_init();',
        '#pragma clang attribute push(__attribute__((no_sanitize("thread"))), apply_to = function)',
        "[[clang::disable_sanitizer_instrumentation]] void f();",
        "#undef no_san\\ \nitize",
        '#pragma push_macro("kernel")',
    ],
)
def test_the_tracer_cannot_be_named_or_switched_off(code):
    with pytest.raises(ValueError, match="switch off the tracing"):
        fenced(without_includes(code))


@pytest.mark.parametrize(
    "code",
    [
        "#if\\ \ndef __clang__\n#endif",
        "\u00a0#ifdef __clang__\n#endif",
        "int a;\r#ifdef __clang__\n#endif",
        'auto text = R"(")"; /*"\n*/ #ifdef __clang__\n#endif',
    ],
)
def test_a_condition_cannot_be_hidden_from_the_host(code):
    with pytest.raises(ValueError, match="a directive that is split"):
        fenced(without_includes(code))


def test_comments_and_macros_of_several_lines_are_not_refused():
    code = "/* warpmill wants no_sanitize left out */\n#define TWICE(x) \\ \n    (2 * (x))\nint a = TWICE(1);"
    assert "int a = TWICE(1);" in fenced(without_includes(code))
