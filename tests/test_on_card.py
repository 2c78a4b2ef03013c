"""The plumbing of the one command for a machine with a card."""

import pytest

from benchmarks.card import load_figures
from benchmarks.on_card import Step, take_all

pytestmark = pytest.mark.fast


def test_a_step_that_fails_or_hangs_hides_no_other(tmp_path, monkeypatch, capsys):
    modules = {"fails": "raise SystemExit('broken')", "hangs": "import time; time.sleep(600)", "works": "print('fine')"}
    for name, code in modules.items():
        (tmp_path / f"{name}.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    first, last = [Step("a", "fails", 600), Step("b", "hangs", 0.2)], [Step("c", "works", 600)]
    assert not take_all([first, last], tmp_path / "logs")
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("a: failed with status 1\nbroken", "b: ran out of time", "c: passed\nfine"))
    assert take_all([last], tmp_path / "logs")


@pytest.mark.parametrize(
    ("samples", "figures"),
    [
        ("10, 500\n30, 1500\n4", ["20.00%", "1,000 and 1,500 MB"]),
        ("[N/A], 500\n[N/A], 500\n", ["not measured", "500 and 500 MB"]),
        ("", ["not measured"] * 2),
    ],
)
def test_a_cards_load_is_read_from_what_nvidia_smi_gives(samples, figures):
    assert list(load_figures(samples).values()) == figures
