"""JupyterLab's menus follow the edition, unless the user has chosen their language."""

import json
import re

import pytest

from tfm_helpers.support.language import chinese
from tfm_helpers.support.material import material_files
from tools.browser import Lab, screenshot, serve

pytestmark = pytest.mark.slow
SETTING = "settings/@jupyterlab/translation-extension/plugin.jupyterlab-settings"


def test_the_menus_that_the_chinese_names_exist_and_a_users_choice_wins(page, tmp_path):
    from playwright.sync_api import expect

    prose = [file.read_text(encoding="utf-8") for file in material_files("prose.zh.md")]
    named = set(re.findall(r"(运行|内核) → ([\w ]*\w)", "\n".join([*chinese().values(), *prose])))
    bar, items = page.locator(".lm-MenuBar-itemLabel"), page.locator(".lm-Menu-itemLabel")
    with serve(tmp_path, "zh") as server:
        lab = Lab(page, server)
        lab.open(server.write("empty.ipynb", {"only": "1"}).name)
        assert named
        for menu, item in sorted(named):
            bar.get_by_text(menu, exact=True).click()
            expect(items.get_by_text(re.compile(f"^{item}…?$"))).to_be_visible(timeout=30_000)
            screenshot(page, "zh-menu")
            page.keyboard.press("Escape")
        assert not (tmp_path / SETTING).exists() and not list(tmp_path.glob("config/*config*"))

        (tmp_path / SETTING).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / SETTING).write_text(json.dumps({"locale": "en"}), encoding="utf-8")
        page.reload()
        lab.wait_for("empty.ipynb")
        expect(bar.first).to_have_text("File")
