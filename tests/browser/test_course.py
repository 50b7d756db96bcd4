"""A learner's first hour, in each language. The `page` fixture fails on any outside request."""

import re

import pytest

from tools.browser import screenshot

pytestmark = pytest.mark.slow
WORDS = {
    "en": {"title": "Self-attention", "fold": "Solution", "passed": "passed", "step": "Weighted"},
    "zh": {"title": "自注意力", "fold": "解答|答案", "passed": "通过", "step": "加权求和"},
}


@pytest.mark.parametrize(("server", "language"), [("en", "en"), ("zh", "zh")], indirect=["server"])
def test_run_a_chapter_solve_an_exercise_and_explore(lab, language):
    from playwright.sync_api import expect

    page, words, refused = lab.page, WORDS[language], []
    page.on("response", lambda answer: answer.status >= 400 and refused.append(answer.url))
    lab.open("02_self_attention_qkv.ipynb")
    expect(lab.cell("opening").locator("h1")).to_contain_text(words["title"])
    screenshot(page, f"{language}-opening")
    stored = lab.cell("explorer").locator(".jp-OutputArea-output")
    expect(stored).to_have_text(re.compile(r"^\[.+\]$"))  # a line of text, and no broken widget

    lab.run_all()
    feedback = lab.cell("exercise-1-check").locator(".jp-OutputArea-output")
    expect(feedback).to_contain_text("soft_look_up")
    expect(feedback).not_to_contain_text(words["passed"])

    folds = lab.cell("exercise-1-solution")
    code = folds.locator("details pre code")
    expect(code).to_have_count(1)
    expect(code).to_be_hidden()
    folds.locator("summary", has_text=re.compile(words["fold"])).click()
    expect(code).to_be_visible()
    solution = code.inner_text()

    lab.cell("exercise-1-answer").locator(".cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(solution)
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".jp-Cell.jp-mod-active")).to_contain_text('check("soft_look_up"')
    page.keyboard.press("Shift+Enter")
    expect(feedback).to_contain_text(words["passed"])
    screenshot(page, f"{language}-exercise")

    explorer = lab.cell("explorer").locator(".tfm-explorer")
    summary, queries = explorer.get_by_role("status"), explorer.locator(".ax-queries button")
    expect(summary).to_have_text(re.compile(r"^“?它.*[:：] ?“小猫”"))  # 它 was too tired
    queries.nth(2).hover()
    expect(summary).to_have_text(re.compile("^“?桌子"))
    explorer.get_by_role("textbox").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("小狗 没跳上 围墙 因为 它 太高了\n")
    expect(summary).to_have_text(re.compile(r"^“?它.*[:：] ?“围墙”"))  # 它 was too high
    explorer.locator(".ax-step button").first.focus()
    page.keyboard.press("End")
    expect(explorer.locator(".ax-step [aria-checked=true]")).to_contain_text(words["step"])
    screenshot(page, f"{language}-chapter")
    page.keyboard.press("ArrowLeft")
    screenshot(explorer, f"{language}-explorer")

    # Extensions for teachers may be installed. A learner meets nothing of them.
    expect(page.locator(".jp-Dialog, .Toastify__toast")).to_have_count(0)
    expect(page.get_by_text(re.compile("^(Nbgrader|Validate|Create Assignment)$"))).to_have_count(0)
    assert not refused
    log = lab.server.log.read_text(encoding="utf-8", errors="replace")
    assert not re.search(r"^\[E |Traceback|nbgrader_config", log, re.MULTILINE), log
