"""For tests that depend on the version of Warp."""

import pytest

from warpmill.records.warp_releases import installed_warp, release_of

WARP = installed_warp()


def before(release):
    """Whether the installed Warp is older than a release such as "1.18"."""
    return release_of(WARP) < release_of(release)


def needs_warp(release, feature):
    """Mark a test to be skipped on a Warp older than the release that brought a feature."""
    return pytest.mark.skipif(before(release), reason=f"Warp {WARP} lacks {feature}, which came with {release}")


def needs_stored_warp(version, what):
    """Mark a test to be skipped unless the installed Warp is the one that some stored data belongs to."""
    return pytest.mark.skipif(version != WARP, reason=f"{what} of Warp {version}, and this is {WARP}")
