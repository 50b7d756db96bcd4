"""The explorer in real JupyterLab. One notebook serves all the tests, with a cell for each."""

import re
import socket
import statistics

import nbformat
import pytest
import torch

from tools.browser import Lab, screenshot, visit
from tools.refresh import METADATA
from tools.slides.cutting import Layout, Slide, mark
from tools.slides.deck import SCREEN

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = ["<b>", "$x$", "<img src=x onerror=alert(1)>", "&amp;", "{keys}", " "]
SET_UP = """
import torch
import tfm_helpers as tfm
from tfm_helpers import plots

torch.manual_seed(0)
text, long_text = "我在家里喝茶", "".join(chr(0x4E00 + 7 * i) for i in range(128))
vocab = tfm.Vocabulary.build([text, long_text, "add"], min_freq=1)
glosses = {"家里": "at home", "喝": "<b>", "茶": "tea"}
targets = tfm.Vocabulary.build(["tea"], min_freq=1, specials=["<bos>", "<eos>"])
model = tfm.LanguageModel(len(vocab), 24, 2, 2, 16, positions="rope", max_len=9, embedding_std=1)
for layer in model.stack.layers:
    layer.self_attention.w_q.weight.data *= 5  # so that the weights are far from even
translator = tfm.EncoderDecoder(len(vocab), len(targets), 16, 2, 1, 16, max_len=8)
translator.head.bias.data[targets["t"]] = 100
with torch.no_grad():
    ids = torch.tensor([vocab.encode(text)])
    weights = model.eval()(ids, return_weights=True)[1]
    first = model.stack.layers[0]
    values = first.self_attention.w_v(first.norm1(model.embedding(ids)))[0, :, 12:]
    big = dict(zip(["query", "key", "value"], torch.randn(3, 12, 12, 128, 64) * 1.5))  # as in BERT
"""
CELLS = {
    "set-up": SET_UP,
    "steps": "plots.explore(model, text, vocab)",
    "keyboard": "plots.explore(model, text, vocab, examples=['喝茶'])",
    "typing": "plots.explore(tfm.LanguageModel(len(vocab), 8, 2, 1, max_len=9), text, vocab)",
    "cross": "plots.explore(translator, text, vocab, targets)",
    "hostile": f"plots.explore(torch.eye(6).roll(1, 1).expand(2, 6, 6), {HOSTILE})",
    "words": "plots.explore(model, text, vocab, glosses=glosses)",
    "long": "plots.explore(big, long_text, head=0)",
}
# From an event until the frame that shows its result has been painted, in milliseconds.
TIMER = """async (root, [selector, type, count]) => {
    const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const times = [];
    for (let i = 1; i <= count; i++) {
        await frame();
        const start = performance.now();
        root.querySelectorAll(selector)[i].dispatchEvent(new PointerEvent(type, {bubbles: true}));
        do await frame(); while (root.ariaBusy === "true");
        times.push(performance.now() - start);
    }
    return times;
}"""

SMALLEST_TEXT = """root => Math.min(...[...root.querySelectorAll("*")]
    .filter(node => node.checkVisibility() && node.textContent)
    .map(node => parseFloat(getComputedStyle(node).fontSize) * node.currentCSSZoom))"""


@pytest.fixture(scope="module")
def lab(browser, server):
    server.write("explorers.ipynb", CELLS)
    with visit(browser) as page:
        lab = Lab(page, server)
        lab.open("explorers.ipynb")
        lab.run_all()
        yield lab


class View:
    def __init__(self, lab, cell):
        self.root = lab.cell(cell).locator(".tfm-explorer")
        self.find = self.root.locator
        self.queries, self.keys = self.find(".ax-queries button"), self.find(".ax-keys > * > span")
        self.summary, self.message = self.root.get_by_role("status"), self.find(".ax-message")
        expect(self.summary).to_be_visible()

    def choose(self, group, index):
        self.find(f".ax-{group} button").nth(index).click()
        expect(self.root).not_to_have_attribute("aria-busy", "true")
        self.expect_chosen(group, index)

    def expect_chosen(self, group, index):
        expect(self.find(f".ax-{group} button").nth(index)).to_be_checked()

    def type(self, text):
        self.root.get_by_role("textbox").fill(text)
        self.root.get_by_role("textbox").press("Enter")

    def numbers(self, selector):
        text = " ".join(self.find(selector).all_inner_texts())
        words = text.replace("−", "-").replace("∞", "inf").replace("–", "0").split()
        return torch.tensor([float(word) for word in words])


def assert_rounded(shown, true, digits=2):
    torch.testing.assert_close(shown, true, atol=0.51 * 10**-digits, rtol=0)


def test_pointing_and_the_steps_show_the_models_numbers(lab):
    here = {}
    exec(SET_UP.replace("12, 12, 128", "1"), here)  # the same model as the kernel's
    weights, result = here["weights"], ".ax-steps tbody td:last-child"
    view = View(lab, "steps")
    view.queries.nth(3).click()
    view.queries.nth(5).hover()
    expect(view.summary).to_contain_text("“茶” looks")
    assert_rounded(view.numbers(".ax-keys small"), weights[0][0, :, 5].mean(dim=0))
    view.choose("layer", 1)  # the mouse has left, so the query that was clicked is back
    expect(view.summary).to_contain_text("“里” looks")
    assert_rounded(view.numbers(".ax-by-head th ~ td").view(2, 6), weights[1][0, :, 3])
    expect(view.find("svg path")).to_have_count(int((weights[1][0, :, 3].mean(0) > 0.002).sum()))
    screenshot(view.root, "all-heads")

    view.choose("layer", 0)
    view.choose("heads", 2)
    shown = []
    for step in range(4):
        view.choose("step", step)
        shown.append(view.numbers(result))
        screenshot(view.root, f"step-{step + 1}")
    scores, scaled, masked, softmax = shown
    torch.testing.assert_close(scaled, scores / 12**0.5, atol=0.01, rtol=0)
    assert masked.tolist() == [*scaled[:4].tolist(), -torch.inf, -torch.inf]
    assert_rounded(softmax, weights[0][0, 1, 3], digits=3)
    view.choose("step", 4)
    screenshot(view.root, "step-5")
    start = view.numbers("tfoot td:last-child")
    view.find("select").select_option(index=1)
    output = torch.cat([start, view.numbers("tfoot td:last-child")])
    assert_rounded(output, weights[0][0, 1, 3] @ here["values"])

    view.find(".ax-matrix").click(position={"x": 80, "y": 40})
    view.expect_chosen("queries", 1)


def test_the_keyboard_reaches_everything_and_leaves_the_notebook_alone(lab):
    view, press = View(lab, "keyboard"), lab.page.keyboard.press
    view.root.get_by_role("textbox").focus()
    press("Tab")  # the button
    for group in ("examples", "layer", "heads", "queries", "step"):
        press("Tab")
        press("ArrowRight")
        view.expect_chosen(group, 1)
        expect(view.root).not_to_have_attribute("aria-busy", "true")
        expect(view.find(f".ax-{group} button").nth(1)).to_be_focused()
    expect(view.summary).to_contain_text("“茶” looks")
    for key in ("Shift+Tab", "d", "d", "a", "ArrowDown", "ArrowUp"):  # the notebook's shortcuts
        press(key)
    expect(view.summary).to_contain_text("“喝” looks")
    assert lab.page.evaluate("jupyterapp.shell.currentWidget.model.cells.length") == len(CELLS)


PLACES = ["input", ".ax-show", ".ax-examples button", ".ax-queries button", ".ax-matrix", "select"]


def click(view, place):
    """With a head chosen, so that the steps and their list are there to be clicked."""
    view.choose("heads", 1)
    view.find(place).first.click()
    if place == "select":
        view.root.page.keyboard.press("Enter")  # which closes the list
    expect(view.root).not_to_have_attribute("aria-busy", "true")


@pytest.mark.parametrize("place", [*PLACES, ".ax-steps td"])
def test_after_a_click_the_keys_still_save_and_run(lab, place):
    click(View(lab, "keyboard"), place)
    with lab.page.expect_response(
        lambda answer: answer.request.method == "PUT" and "explorers.ipynb" in answer.url
    ):
        lab.page.keyboard.press("ControlOrMeta+s")
    count = lab.cells()["keyboard"]["execution_count"]
    lab.page.keyboard.press("Shift+Enter")
    lab.wait_until_active("typing")
    expect(lab.cell("keyboard").locator(".jp-InputPrompt")).to_have_text(
        re.compile(rf"\[(?!{count}\])\d+\]")
    )


def test_typing_and_editing_stay_in_the_box(lab):
    view, keyboard = View(lab, "keyboard"), lab.page.keyboard
    before, box = lab.cells(), view.root.get_by_role("textbox")
    click(view, "select")
    keyboard.type("ddamx")
    box.click()
    keyboard.press("ControlOrMeta+a")
    keyboard.type("dd a m xb00ii1 zM")
    keyboard.press("ControlOrMeta+z")
    keyboard.press("ControlOrMeta+Shift+z")
    expect(box).to_have_value("dd a m xb00ii1 zM")
    for key in ("Control+Backspace", "Control+Shift+ArrowUp", "ArrowDown", "Shift+ArrowUp"):
        keyboard.press(key)
    expect(box).to_be_focused()
    assert list(lab.cells().items()) == list(before.items())
    keyboard.press("Escape")  # gives the keys back
    keyboard.press("j")
    lab.wait_until_active("typing")


def test_bad_sentences_get_a_message(lab):
    view = View(lab, "typing")
    for text, message in [("", "Type a sentence"), ("茶" * 10, "the limit is 9")]:
        view.type(text)
        expect(view.message).to_contain_text(message)
        expect(view.queries).to_have_count(6)
        expect(view.root.get_by_role("textbox")).to_have_value(text)
    view.type("喝<b>茶")
    expect(view.message).to_contain_text("unknown token: < b >")
    expect(view.find(".ax-queries .ax-unknown")).to_have_text(list("<b>"))
    screenshot(view.root, "unknown")
    view.type("喝茶")
    expect(view.keys).to_have_text(["喝", "茶"])
    expect(view.message).to_be_hidden()


def test_glosses_stay_text_and_their_words_build_a_sentence(lab):
    view = View(lab, "words")
    box, words = view.root.get_by_role("textbox"), view.find(".ax-words button")
    for row in ("queries", "keys"):
        expect(view.find(f".ax-{row} .ax-gloss")).to_have_text(["at home"] * 2 + ["<b>", "tea"])
    for _ in range(2):  # the first word replaces the sentence that is shown
        words.nth(1).click()
        lab.page.keyboard.press("Tab")
        lab.page.keyboard.press("Enter")
        expect(box).to_have_value("喝茶")
        view.find(".ax-show").click()
        expect(view.root).not_to_have_attribute("aria-busy", "true")
        expect(view.find(".ax-keys .ax-gloss")).to_have_text(["<b>", "tea"])
    expect(view.find("b")).to_have_count(0)
    screenshot(view.root, "words")
    view.find(".ax-clear").click()
    expect(box).to_have_value("")


def test_cross_attention_and_the_other_two_kinds(lab):
    view, source, target = View(lab, "cross"), list("我在家里喝茶"), ["<bos>", *"t" * 7]
    screenshot(view.root, "cross")
    for kind, (queries, keys) in enumerate([(target, source), (source, source), (target, target)]):
        view.choose("view", kind)
        expect(view.queries.locator("span")).to_have_text(queries)
        expect(view.keys).to_have_text(keys)
        expect(view.find(".ax-keys .ax-masked")).to_have_count(7 if kind == 2 else 0)


def test_tokens_stay_text_and_plain_weights_admit_to_having_no_steps(lab):
    view = View(lab, "hostile")
    expect(view.keys).to_have_text([*HOSTILE[:-1], "␣"])
    expect(view.summary).to_have_text("“<b>” looks most at: “$x$” (1.00)")
    expect(view.find("b, img, mjx-container")).to_have_count(0)
    screenshot(view.root, "hostile")
    view.choose("heads", 1)
    expect(view.root).to_contain_text("Only the weights are known")
    expect(view.find(".ax-steps")).to_be_hidden()
    expect(view.find("form")).to_be_hidden()


def test_128_tokens_need_the_kernel_only_for_another_layer(lab):
    """`pytest -s` shows the times."""
    view = View(lab, "long")
    expect(view.queries).to_have_count(128)
    expect(view.find(".ax-steps tbody tr")).to_have_count(128)
    screenshot(view.root, "128-steps")
    view.root.evaluate(
        """root => new MutationObserver(() => root.asked += root.ariaBusy === "true")
            .observe(Object.assign(root, {asked: 0}), {attributeFilter: ["aria-busy"]})"""
    )

    devtools = lab.page.context.new_cdp_session(lab.page)
    devtools.send("Performance.enable")

    def processor_seconds():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    def time(what, selector, event):
        before = processor_seconds()
        median = statistics.median(view.root.evaluate(TIMER, [selector, event, 11]))
        work = 1000 * (processor_seconds() - before) / 11
        print(f"\n{what}: median {median:.0f} ms; the page's own work {work:.0f} ms")

    time("another query, with its steps", ".ax-queries button", "pointermove")
    time("another head", ".ax-heads button", "click")
    view.choose("heads", 0)
    time("another query, in all heads", ".ax-queries button", "pointermove")
    expect(view.summary).to_contain_text(f"“{chr(0x4E00 + 7 * 11)}” looks")
    assert view.root.evaluate("root => root.asked") == 0
    time("another layer", ".ax-layer button", "click")
    assert view.root.evaluate("root => root.asked") == 11
    view.expect_chosen("layer", 11)
    assert view.root.evaluate("root => root.scrollWidth <= root.clientWidth")
    screenshot(view.root, "128-all-heads")


def test_the_dark_theme(lab):
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    view = View(lab, "steps")
    view.choose("heads", 1)
    view.choose("step", 3)
    view.queries.nth(3).click()
    expect(view.root).to_have_css("background-color", "rgb(17, 17, 17)")
    for text in (view.keys.first, view.find("input"), view.find(".ax-steps tbody td").first):
        expect(text).to_have_css("color", re.compile(r"255, 255, 255"))
    screenshot(lab.page, "dark")


@pytest.mark.may_skip_on("darwin")
def test_a_page_that_leaves_localhost_is_stopped_and_fails(browser):
    """The outside is a listener of this test's own, on another loopback address."""
    try:
        listener = socket.create_server(("127.0.0.2", 0))
    except OSError:
        pytest.skip("this system has only one loopback address")
    with listener:
        listener.setblocking(False)
        address = f"127.0.0.2:{listener.getsockname()[1]}"
        with pytest.raises(AssertionError, match="http://.*ws://"), visit(browser) as page:
            page.evaluate("url => fetch(url).catch(() => {})", f"http://{address}")
            page.evaluate(
                "url => new Promise(done => new WebSocket(url).onclose = done)", f"ws://{address}"
            )
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_it_fits_a_slide_at_the_size_of_chapter_16_and_the_keys_turn_it(browser, server):
    pytest.importorskip("jupyterlab_slideshow")
    source = """
import torch
from tfm_helpers import plots

def read(text):
    parts = dict(zip(["query", "key", "value"], torch.randn(3, 12, 12, 17, 16)))
    return {"tokens": ["[CLS]", *text, "[SEP]"], **parts}

text = "小猫没跳上桌子，因为它太累了。"
glosses = {"小猫": "kitten", "没": "did not", "跳上": "jump onto", "桌子": "table", "它": "it"}
glosses |= {"因为": "because", "太": "too", "累了": "tired"}
options = {"examples": [text[1:], text[2:], text[3:]], "glosses": glosses, "head": 0}
plots.explore(read, text, **options)
"""
    notebook = nbformat.v4.new_notebook(metadata=METADATA)
    notebook.cells = [nbformat.v4.new_code_cell(source, id="explorer")]
    notebook.cells.append(nbformat.v4.new_markdown_cell("The next slide", id="next"))
    mark(notebook.cells, [Slide(0, 1, Layout(0.8)), Slide(1, 2, Layout())])
    nbformat.write(notebook, server.folder / "slide.ipynb")
    with visit(browser, viewport=SCREEN) as page:
        lab = Lab(page, server)
        lab.open("slide.ipynb")
        lab.run_all()
        explorer = lab.cell("explorer").locator(".tfm-explorer")
        explorer.locator(".ax-steps > .ax-sheet").wait_for()
        lab.cell("explorer")
        lab.command("deck:start")
        code = lab.cell("explorer").locator(".jp-Cell-inputWrapper")
        expect(code).to_have_css("height", "26px")
        code.click()
        expect(code).not_to_have_css("height", "26px")
        page.keyboard.press("ControlOrMeta+End")
        page.keyboard.type("plots.explore(read, text[:-1] + '!', **options)")
        screenshot(page, "explorer-slide-edited")
        page.keyboard.press("ControlOrMeta+Enter")
        expect(explorer.locator(".ax-queries")).to_contain_text("!")
        expect(code).to_have_css("height", "26px")
        for step in ("Softmax", "Weighted sum"):
            explorer.get_by_text(step).first.click()
            box = explorer.bounding_box()
            screenshot(page, f"explorer-slide-{step[0]}")
            assert 400 < box["height"] <= SCREEN["height"] - box["y"] and box["y"] >= 0
            assert explorer.evaluate(SMALLEST_TEXT) >= 14

        view, press = View(lab, "explorer"), page.keyboard.press
        for place in PLACES:
            for key in ("Space", "ArrowRight"):
                click(view, place)
                if place == "input":
                    view.type("小猫")
                    press(key)
                    expect(view.find("input")).to_have_value("小猫 " if key == "Space" else "小猫")
                    press("Escape")
                press(key)
                lab.wait_until_active("next")
                press("ArrowLeft")
                lab.wait_until_active("explorer")
        view.find("input").click()
        for _ in ("Show", "examples", *["a word"] * 8, "Clear", "layer", "heads", "queries"):
            press("Tab")
        press("Home")
        press("ArrowRight")  # reached with Tab, a group keeps its arrows
        view.expect_chosen("queries", 1)
        press("Space")
        lab.wait_until_active("next")
        lab.command("deck:stop")
