"""Work the widgets and the cell magic in a real JupyterLab."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

TWELVE_REFUNDS = """
from dataclasses import dataclass
from ptclab import RunError, connect, run, tool
from ptclab.course import fenced
from ptclab.views.approval import approval

paid = []

@dataclass
class Refund:
    order_id: str

@tool(writes=True, allowed_callers=["programmatic"])
def refund(order_id: str) -> Refund:
    paid.append(order_id)
    return Refund(order_id)

code = "await Promise.all(Array.from({length: 12}, (_, n) => tools.refund({order_id: `ord_${n}`})))"
client, model = connect(offline=True)
try:
    run(client, model, fenced(code), [refund])
except RunError as error:
    stopped = error.run
approval(client, stopped, [refund])
"""


def widget_of(lab, number):
    lab.open(number)
    lab.run_all()
    return lab.page.locator(".widget-vbox").first


def test_a_program_cell_runs_as_edited_and_survives_a_restart_and_reopening(lab):
    lab.open("04")
    lab.run_all()
    cell = lab.cell("Try your own program here")
    for code, shown in [
        ("while (true) {}", "time limit"),
        ("text('<i id=' + 'injected>$x$</i>')", "<i id=injected>$x$</i>"),
        ("text((await tools.get_demand({sku: 'sku_123'})).requested_units * 100)", "3100"),
    ]:
        lab.run_cell(cell, f"%%program\n// Try your own program here\n{code}")
        expect(cell.locator(".jp-OutputArea")).to_contain_text(shown)
    expect(lab.page.locator("#injected")).to_have_count(0)

    with lab.page.expect_response(
        lambda reply: reply.request.method == "PUT" and "contents" in reply.url
    ):
        lab.choose("File", "docmanager:save")
    lab.choose("Kernel", "kernelmenu:restart")
    with lab.page.expect_response(lambda reply: "/restart" in reply.url):
        lab.page.get_by_role("dialog").get_by_role("button", name="Confirm").click()
    lab.open("04")
    expect(cell.locator(".jp-OutputArea")).to_contain_text("3100")
    lab.run_all()
    expect(cell.locator(".jp-OutputArea")).to_contain_text("3100")


def test_the_step_through_shows_each_request(lab):
    widget = widget_of(lab, "05")
    expect(widget).to_contain_text("Request 1 of 3: a model turn")
    for button, shown in [
        ("Next", "Request 2 of 3: only resumes"),
        ("Next", "program_output"),
        ("Previous", "Request 2 of 3"),
    ]:
        widget.get_by_role("button", name=button).click()
        expect(widget).to_contain_text(shown)


def test_every_slider_of_the_explorer_changes_the_figures(lab):
    widget, mouse = widget_of(lab, "06"), lab.page.mouse
    readout, picture = widget.locator(".widget-html-content"), widget.locator("img")
    handles = widget.locator(".noUi-handle")
    expect(handles).to_have_count(7)
    for handle in handles.all():
        before, drawn = readout.text_content(), picture.get_attribute("src")
        handle.scroll_into_view_if_needed()
        box = handle.bounding_box()
        mouse.move(box["x"] + 5, box["y"] + 5)
        mouse.down()
        mouse.move(box["x"] + 45, box["y"] + 5, steps=3)
        mouse.up()
        expect(readout).not_to_have_text(before)
        expect(picture).not_to_have_attribute("src", drawn)
    expect(readout).to_contain_text("Estimated")


def test_approval_leaves_the_kernel_free_and_then_decides(lab):
    widget = widget_of(lab, "08")  # every later cell has run while the question was open
    expect(widget).to_contain_text("ord_1002")
    widget.get_by_role("button", name="Approve").click()
    expect(widget).to_contain_text("I refunded")
    lab.run_cell(lab.page.locator(".jp-CodeCell", has=widget))
    widget.get_by_role("button", name="Deny").click()
    expect(widget).to_contain_text("declined")


@pytest.mark.parametrize("gap_ms", [0, 200, 500])
def test_a_double_click_approves_only_the_write_that_was_read(lab, gap_ms):
    lab.open_new(f"refunds_{gap_ms}", TWELVE_REFUNDS, "print('paid:', paid)")
    lab.run_all()
    widget = lab.page.locator(".widget-vbox").first
    approve = widget.get_by_role("button", name="Approve")
    approve.click()
    lab.page.wait_for_timeout(gap_ms)
    lab.page.mouse.down()  # wherever the pointer is, on whatever is under it by now
    lab.page.mouse.up()
    expect(widget).to_contain_text("ord_1")
    expect(approve).to_be_enabled()
    lab.run_cell(lab.cell("paid:"))
    expect(lab.cell("paid:").locator(".jp-OutputArea")).to_contain_text("paid: ['ord_0']")


@pytest.mark.parametrize(
    ("number", "link", "name"),
    [("01", "The simulator's page", "simulator.md"), ("03", "Its source", "run.py")],
)
def test_docs_and_helpers_open_from_a_lesson(lab, number, link, name):
    lab.open(number)
    lab.page.get_by_role("link", name=link).first.click()
    expect(lab.page.locator(".lm-DockPanel-tabBar .jp-mod-current")).to_contain_text(name)


def test_a_link_to_a_section_lands_on_it(lab):
    lab.open("14")
    lab.page.locator('a[href*="Faults-and-habits"]').click()
    expect(lab.page.get_by_role("heading", name="Faults and habits")).to_be_in_viewport()
