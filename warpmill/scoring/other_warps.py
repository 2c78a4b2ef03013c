"""Which questions can be judged when their row was made with another release of Warp than the installed one."""

from packaging.version import InvalidVersion

from warpmill.prompts import STANDALONE_TASKS
from warpmill.records.warp_releases import installed_warp, release_of


def why_not_with_this_warp(task: str, made_with: str | None) -> str:
    """Say why the installed Warp cannot judge the task on a row of that version, or return "" if it can.

    An answer in Warp's IR is written for one release's headers, and may not compile, or mean something else, with
    another's. Warp's Python also suits later releases, and standalone code needs no Warp.
    """
    if made_with is None or task in STANDALONE_TASKS:
        return ""
    try:
        needed, installed = release_of(made_with), release_of(installed_warp())
    except InvalidVersion:
        return f"its row's warp_version, {made_with[:40]!r}, is not a version"
    if needed == installed or (task == "python" and needed < installed):
        return ""
    wanted = "{}.{}.*".format(*needed)
    return f"its row is of Warp {made_with}, and this is Warp {installed_warp()}; pip install 'warp-lang=={wanted}'"
