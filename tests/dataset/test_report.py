"""The report, in a real browser."""

import json
import random
import re
import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect
from sqlalchemy import insert

from tests.support.commands import warpmill
from tests.support.ledgers import complete, execute, job_spec
from tests.support.warps import before
from warpmill.dataset.report.choice import Chooser, Kind
from warpmill.dataset.report.page import write_report
from warpmill.models.schema import open_database
from warpmill.models.tables import failures

LIMIT = 48
HTML = "</script><!--<img src=x>"
MISMATCH = {"role": "gradient", "array": "x", "index": [3], "got": "0.125", "expected": "0.875"}


def data_of(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text())[1])


@pytest.fixture(scope="module")
def report(first_run, tmp_path_factory):
    """A page in which every name is HTML, seed 0 has a wrong gradient, and seed 1 has no maps."""
    folder = tmp_path_factory.mktemp("report")
    database = open_database(shutil.copy(first_run / "warpmill.db", folder))
    of_seed = "WHERE kernel_id = (SELECT id FROM kernels WHERE seed = {})".format
    execute(database, f"UPDATE kernels SET kernel_name = '{HTML}' || seed, python_source = python_source || '# {HTML}'")
    unjudged = "forward_check = 'not_run', backward_check = 'not_run', mismatch = NULL"
    execute(database, f"UPDATE checks SET {unjudged} WHERE mismatch IS NOT NULL")
    wrong = f"backward_check = 'mismatch', mismatch = '{json.dumps(MISMATCH)}', detail = '{HTML}'"
    execute(database, f"UPDATE checks SET {wrong} {of_seed(0)}")
    execute(database, f"UPDATE checks SET forward_check = 'mismatch', detail = 'it crashed' {of_seed(1)}")
    execute(database, f"UPDATE artifacts SET line_map = NULL {of_seed(1)}")
    execute(database, f"UPDATE standalone SET forward = '// Older.' || char(10) || forward {of_seed(1)}")
    warpmill("report", "--out", "report.html", "--limit", LIMIT, cwd=folder)
    return folder / "report.html"


def choose(page, sample, direction):
    """Show a row, by the filters, and return its three columns."""
    page.fill("[name=text]", sample["id"])
    page.select_option("[name=target]", sample["target"])
    page.check(f"[value={direction}]")
    expect(page.locator(".columns")).to_have_attribute("data-shows", f"{sample['id']} {sample['target']} {direction}")
    return [page.locator(f"#{name} .code") for name in ("python", "standalone", "ir")]


def check_filters(page, samples, first_rows):
    rows = page.locator("#list tbody tr:visible")
    expect(page.locator("#rows")).to_have_text(str(len(first_rows)))
    expect(page.locator("#left-out")).to_contain_text(f"{len(first_rows) - LIMIT} of the {len(first_rows)} rows")
    expect(rows).to_have_count(LIMIT)
    cells = [row.locator("td").all_inner_texts() for row in rows.all()[:4]]
    assert [row[:3] for row in cells[:2]] == [[f"{HTML}1", "forward mismatch", "it crashed"]] * 2
    assert [row[:5] for row in cells[2:]] == [[f"{HTML}0", "backward mismatch", "x.grad[3]", "0.125", "0.875"]] * 2
    for name, column in (("type", "kernel_type"), ("domain", "domain"), ("target", "target")):
        stored = Counter(row[column] for row in first_rows)
        assert {sample[name] for sample in samples} == set(stored)
        value, listed = min(stored), sum(sample[name] == min(stored) for sample in samples)
        page.select_option(f"[name={name}]", value)
        expect(rows).to_have_count(listed)
        expect(page.locator("output")).to_have_text(f"{listed} listed, of {stored[value]} stored")
        page.select_option(f"[name={name}]", "")
    page.select_option("[name=verdict]", "backward mismatch")
    expect(rows).to_have_count(2)
    expect(page.locator("[value=backward]")).to_be_checked()
    page.select_option("[name=verdict]", "")
    page.fill("[name=text]", "no kernel says this")
    expect(rows).to_have_count(0)
    expect(page.locator("#row")).to_be_hidden()


def check_lighting(page, sample, row, direction):
    """The store of one array is lit in all three columns, from each of them, and by pointer, tap and keyboard."""

    def lit():
        return [column.locator(".lit").all_text_contents() for column in columns]

    columns, source = choose(page, sample, direction), row["python_source"].split("\n")
    assert len({column.bounding_box()["y"] for column in columns}) == 1
    number, array = last_store(row)
    columns[0].locator(".line").nth(number - 1).hover()
    python, standalone, ir = wanted = lit()
    mapped = zip(row[f"ir_{direction}"].split("\n"), row["line_map"][direction], strict=False)
    assert (python, ir) == ([source[number - 1]], [line for line, own in mapped if own == number])
    assert any(f"{array}{'_grad' * (direction == 'backward')}[" in line for line in standalone)
    page.locator("h1").hover()
    assert lit() == [[], [], []]
    for column, lines in zip(columns, wanted, strict=True):
        line = column.locator(".linked").filter(has_text=lines[-1].strip()).last
        for light in (line.hover, lambda line=line: line.dispatch_event("click"), line.focus):
            page.locator("h1").click()
            light()
            assert all(set(own) <= set(found) for own, found in zip(wanted, lit(), strict=True))
    columns[0].locator(".line").nth(number - 1).focus()
    page.keyboard.press("ArrowUp")
    assert lit()[0] not in ([], python)


def last_store(row):
    """The number and the array of the kernel's last line, if that is a store."""
    lines = row["python_source"].rstrip().split("\n")
    return (store := re.match(r"    (\w+)\[\w+\] = ", lines[-1])) and (len(lines), store[1])


def test_the_page_filters_lights_counterparts_keeps_text_as_text_and_stands_alone(report, first_rows, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", errors.append)
    page.goto(report.as_uri())
    samples, by_key = data_of(report)["samples"], {(row["id"], row["target"]): row for row in first_rows}
    why_not_run = "its tiles take a GPU" if before("1.18") else "its results depend on the size of a block"
    expect(page.locator("#causes")).to_contain_text(why_not_run)
    check_filters(page, samples, first_rows)

    passed = ((each, by_key[each["id"], each["target"]]) for each in samples if each["verdict"] == "passed")
    sample, row = next((each, row) for each, row in passed if row["standalone_backward"] and last_store(row))
    for direction in ("forward", "backward"):
        check_lighting(page, sample, row, direction)

    python, standalone, _ = choose(page, samples[0], "forward")
    expect(python.locator(".line").last).to_have_text(f"# {HTML}")
    expect(standalone).to_contain_text("// Older.")
    assert (page.locator(".linked").count(), page.locator("h3", has_text="has no map").count()) == (0, 2)
    assert (page.locator("img").count(), page.locator("svg").count()) == (0, 5)
    assert (requests, errors) == ([page.url], [])


def test_the_page_is_under_3_mb_whatever_is_stored_and_says_what_it_leaves_out(database, tmp_path):
    noise = random.Random(0).randbytes(24_000).hex()
    mismatch = MISMATCH | {"array": noise, "got": noise}
    complete(database, job_spec(50, size="small"), backward="mismatch", detail="<'&>" * 5_000, mismatch=mismatch)
    execute(database, f"UPDATE artifacts SET ir_forward = '{noise}', ir_backward = '{noise[::-1]}'")
    execute(database, f"UPDATE kernels SET kernel_name = '{'<' * 5_000}', origin = '{'&' * 5_000}'")
    ((warp,),) = execute(database, "SELECT DISTINCT warp_version FROM artifacts")
    failed = {"warp_version": warp, "checker_version": 3, "level": "run", "optimized": False, "on_gpu": False}
    with database.transaction() as connection:
        ids = connection.exec_driver_sql("SELECT id FROM kernels").scalars().all()
        each = [
            {"kernel_id": ids[n % 50], "target": f"t{n}", "message": f"x{n % 400} {'&' * 999}"} for n in range(2000)
        ]
        connection.execute(insert(failures).values(stage="compile", **failed), each)
    write_report(database, tmp_path / "report.html", limit=10**9)
    text, samples = (tmp_path / "report.html").read_bytes(), data_of(tmp_path / "report.html")["samples"]
    assert 2_800_000 < len(text) < 3_000_000
    assert f"{100 - len(samples)} of the 100 rows are left out of this list,\nto keep the page under".encode() in text
    assert b"361 rarer causes, of 1,805 rows, are left out" in text


@pytest.mark.fast
@pytest.mark.parametrize("wanted", [False, True])
def test_a_programs_values_are_shown_only_if_they_are_asked_for(tmp_path, wanted):
    database = open_database(str(tmp_path / "a.db"))
    words = "x.grad[3] is 0.125, expected 0.875 (1 of 4 numbers differ)"
    translation = {"code": None, "detail": f"forward: wrong: {words}", "failed": True}
    complete(database, job_spec(1, size="small"), translation, backward="mismatch", detail=words, mismatch=MISMATCH)
    execute(database, "INSERT INTO launches VALUES ('theirs', '{}')")
    for table in ("kernels", "checks"):
        execute(database, f"UPDATE {table} SET launch_id = 'theirs'")
    write_report(database, tmp_path / "report.html", limit=2, captured_inputs=wanted)
    sample = data_of(tmp_path / "report.html")["samples"][0]
    assert ["0.875" in str(sample[name]) for name in ("values", "detail", "no_standalone")] == [wanted] * 3
    assert ("0.875" in (tmp_path / "report.html").read_text()) == wanted


@pytest.mark.fast
def test_rare_kinds_of_row_are_chosen_from_a_large_database():
    def head(number, type_, domain, forward="passed"):
        verdicts = {"forward_check": forward, "backward_check": "passed"}
        return {"id": number, "target": ("cpu", "cuda")[number % 2], "kernel_type": type_, "domain": domain, **verdicts}

    rows = [head(n, f"type {n % 11}", f"domain {n % 7}", "passed" if n % 9 else "mismatch") for n in range(20_000)]
    rare = [head(-1, "rare", "domain 0"), head(-2, "type 0", "rare"), head(-3, "type 0", "domain 0", "not_run")]
    chooser = Chooser(200)
    for row in rows + rare:
        chooser.add(row)
    chosen = chooser.chosen()
    assert (len(chosen), chooser.counts.total(), chosen[0]["forward_check"]) == (200, 20_003, "mismatch")
    assert all(row in chosen[:30] for row in rare)
    assert 90 <= sum(row["forward_check"] == "mismatch" for row in chosen) <= 110
    assert {Kind.of(row)[1:3] for row in chosen} == {kind[1:3] for kind in chooser.counts}


def test_only_an_earlier_report_is_replaced(stocked):
    (stocked / "mine.html").write_text("mine")
    assert "--overwrite" in warpmill("report", "--out", "mine.html", cwd=stocked, status=1).stderr
    assert (stocked / "mine.html").read_text() == "mine"
    assert "is no file" in warpmill("report", "--out", ".", "--overwrite", cwd=stocked, status=1).stderr
    assert not list(stocked.glob(".*"))
