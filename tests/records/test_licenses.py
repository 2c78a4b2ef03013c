import pytest

from warpmill.errors import UsageError
from warpmill.records.licenses import as_expression, checked_license, joint_license

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("licenses", "whole"),
    [
        (["MIT", "MIT"], "MIT"),
        (["MIT OR BSD-3-Clause", "Zlib"], "(MIT OR BSD-3-Clause) AND Zlib"),
        (["mit or Zlib", "Apache-2.0"], "Apache-2.0 AND (MIT OR Zlib)"),
        (["MIT AND Zlib", "MIT"], "MIT AND Zlib"),
        (["MIT OR Zlib", "Zlib OR MIT"], "MIT OR Zlib"),
        (["Apache-2.0 WITH LLVM-exception", "MIT"], "Apache-2.0 WITH LLVM-exception AND MIT"),
        # As an earlier release may have stored it.
        (["ours, or theirs", "MIT"], "MIT AND LicenseRef-ours-or-theirs"),
        (["MIT", None], None),
    ],
)
def test_code_from_several_kernels_is_under_all_their_licences(licenses, whole):
    assert joint_license(licenses) == whole


def test_what_a_package_declares_becomes_an_expression_without_a_guess():
    declared = ("MIT License", "Apache 2.0", "BSD License")
    assert list(map(as_expression, declared)) == ["MIT", "Apache-2.0", "LicenseRef-BSD-License"]


@pytest.mark.parametrize("text", ["Proprietary", "MIT Apache-2.0", "MIT AND", "()", "", " ", "\udcff", "MIT\0", "(MIT"])
def test_a_users_licence_must_be_an_expression(text):
    assert checked_license(" mit  or LicenseRef-ours ") == "MIT OR LicenseRef-ours"
    with pytest.raises(UsageError, match="LicenseRef-NAME"):
        checked_license(text)
