from playwright.sync_api import expect

from tests.support.commands import warpmill
from tests.support.warps import before
from warpmill.models.schema import open_database


def test_the_report_stands_alone_filters_and_keeps_text_as_text(stocked, first_rows, page):
    with open_database(str(stocked / "warpmill.db")).transaction() as connection:
        connection.exec_driver_sql(
            "UPDATE kernels SET kernel_name = '<img src=x>', python_source = python_source || '# </pre><img src=y>'"
        )
    warpmill("report", "--out", "report.html", cwd=stocked)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto((stocked / "report.html").as_uri())
    expect(page.locator("#rows")).to_have_text(str(len(first_rows)))
    why_not_run = "its tiles take a GPU" if before("1.18") else "its results depend on the size of a block"
    expect(page.locator("body")).to_contain_text(why_not_run)
    assert (page.locator("img").count(), page.locator("svg").count()) == (0, 4)
    page.select_option("[name=type]", "atomic")
    page.select_option("[name=target]", "cuda")
    shown = page.locator(".sample:visible")
    expect(shown).to_have_count(2)
    python, ir = (shown.first.locator("pre:visible").nth(n) for n in (0, 1))
    assert python.bounding_box()["y"] == ir.bounding_box()["y"]
    assert python.locator("span.k").count() > 0
    expect(ir).to_contain_text("_cuda_kernel_forward")
    page.select_option("[name=direction]", "backward")
    expect(ir).to_contain_text("backward")
    page.fill("[name=text]", "no kernel says this")
    expect(shown).to_have_count(0)
    assert (requests, errors) == ([page.url], [])


def test_only_an_earlier_report_is_replaced(stocked):
    (stocked / "mine.html").write_text("mine")
    assert "--overwrite" in warpmill("report", "--out", "mine.html", cwd=stocked, status=1).stderr
    assert (stocked / "mine.html").read_text() == "mine"
    assert "is no file" in warpmill("report", "--out", ".", "--overwrite", cwd=stocked, status=1).stderr
    assert not list(stocked.glob(".*"))
