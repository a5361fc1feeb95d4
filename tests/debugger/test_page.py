"""The debugger's page, in Chromium."""

import shutil

import pytest
from support import edited, line_of

from triton_mutate import api

browsing = pytest.importorskip("playwright.sync_api")  # a machine that runs only the GPU's tests may lack it
expect, sync_playwright = browsing.expect, browsing.sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no Chromium")]

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><b>%SCRIPT%</b>"
ATTENTION = edited("flash_attention", "total * shrink", "total")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS.split(), "--disable-sync"])


@pytest.fixture
def show(browser, tmp_path):
    page, problems = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or problems.append(request.url))

    def show(debugger):
        (tmp_path / "page.html").write_text(debugger.html(), encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield show
    page.close()
    assert not problems


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def why_rows(page):
    return [int(number) for number in page.locator("#why .number").all_inner_texts()]


def test_attention_by_keyboard(show):
    debugger = api.debug(ATTENTION, "flash_attention")
    page, why = show(debugger), debugger.why()
    current, where = page.locator("#source [aria-current]"), page.locator("#where")
    expect(current).to_contain_text("tl.store(out_ptr")
    assert why_rows(page) == [line.line for line in why.lines]
    press(page, "b", "ArrowLeft", "ArrowLeft", "ArrowLeft", "b", "b", "n")
    expect(where).to_contain_text(f"after line {line_of(ATTENTION, 'total = total')} · trip 1")
    total = next(shown for line in reversed(why.lines) for shown in line.values if shown.name == "total")
    expect(page.locator("#tiles .readout").first).to_have_text(total.text)
    press(page, "]", "[", "[")
    expect(page.locator("#program")).to_have_value("0")
    press(page, "Home")
    expect(where).to_contain_text("Step 1 of")
    press(page, "w", "o", "ArrowRight", "Enter")
    *others, last = why.element["index"]
    beside = debugger.why((*others, last + 1))
    expect(page.locator("#why p").first).to_have_text(beside.summary)
    assert why_rows(page) == [line.line for line in beside.lines]
    assert all(shown.text in page.inner_text("#why") for line in beside.lines for shown in line.values)


def test_an_overrun_by_mouse_without_colour_and_text_that_stays_text(show):
    store = "    tl.store("
    source = edited(
        "vector_add", "stride_y, mask=mask)", f"stride_y)  # {MARKUP}", store, f"    print({MARKUP!r})\n{store}"
    )
    debugger = api.debug(source, "vector_add")
    debugger.outputs[0].name = debugger.title = MARKUP
    page = show(debugger)
    expect(page.locator("#tensors h3").first).to_contain_text("2 read, 1022 overrun")
    expect(page.locator("#tensors h3").nth(1)).to_contain_text("1022 offsets from 2 to 1023")
    for pane in ("#source", "#why", "#printed", "#tensors", "#title"):
        expect(page.locator(pane)).to_contain_text(MARKUP)
    assert (page.title(), page.locator("img, b").count()) == ("mutate debug", 0)
    patterns = page.evaluate(
        """[...document.querySelectorAll("#tensor-legend canvas")]
        .map((canvas) => canvas.getContext("2d").getImageData(0, 0, 14, 14).data)
        .map((pixels) => pixels.filter((_, i) => i % 4 === 1).map((green) => green > 128).join())"""
    )
    assert len(set(patterns)) == len(patterns) == 5
    page.locator("#source button", has_text="x = tl.load").click()
    expect(page.locator("#tensors h3").first).to_contain_text("2 read, 1022 masked")
    output = page.locator("#tensors .grid", has_text="click a cell").locator("canvas")
    output.click(position={"x": output.bounding_box()["width"] - 5, "y": 5})
    expect(page.locator("#why p").first).to_contain_text("[1] is")
    page.locator("#why button", has_text="offsets =").click()
    expect(page.locator("#tiles .readout").first).to_have_text("offsets[1] = 1")
