"""The site, built once for real, and read below a path as on GitHub Pages."""

import json
import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote, urlsplit

import pytest

from tfm_helpers.course import edition
from tfm_helpers.course.chapters import chapter_files, tags_of, text_of
from tools.browser import screenshot, visit
from tools.site.__main__ import main

pytestmark = pytest.mark.slow
html = pytest.importorskip("lxml.html")
ROOT = Path(__file__).parents[2]
EDITIONS = {"en": "", "zh": "zh/"}
COLAB = "https://colab.research.google.com/github/someone/course/blob/colab/"
CODE = "https://github.com/someone/course/blob/HEAD/"
CHAPTER = "notebooks/02_self_attention_qkv.html"
PICTURE = "canvas => canvas.toDataURL()"
in_each_edition = pytest.mark.parametrize("language", EDITIONS)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("furo")
    folder = tmp_path_factory.mktemp("served") / "course"
    main([str(folder), "--repository", "https://github.com/someone/course.git"])
    return folder


@pytest.fixture(scope="module")
def pages(site):
    return {path: html.fromstring(path.read_text("utf-8")) for path in site.rglob("*.html")}


@pytest.fixture(scope="module")
def url(site):
    handler = partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/course/"
        server.shutdown()


def test_every_link_and_anchor_leads_somewhere(site, pages):
    ids = {path: {"", *page.xpath("//@id")} for path, page in pages.items()}
    broken = []
    for path, page in pages.items():
        for node, _, link, _ in page.iterlinks():
            parts, target = urlsplit(link), path
            if link.startswith(COLAB):  # The workflow pushes these files to that branch.
                target = site / link.removeprefix(COLAB)
            elif link.startswith(CODE):
                target = ROOT / link.removeprefix(CODE)
            elif parts.scheme:
                assert node.tag == "a", f"{path.name} loads {link}"
                continue
            elif parts.path:
                target = (path.parent / unquote(parts.path)).resolve()
            if not target.exists() or unquote(parts.fragment) not in ids.get(target, {""}):
                broken.append((path.name, link))
    assert pages and broken == []


@in_each_edition
def test_a_chapters_page_has_all_but_its_guards(site, pages, language):
    folder = site / EDITIONS[language] / "notebooks"
    for chapter in chapter_files():
        (article,) = pages[folder / f"{chapter.stem}.html"].xpath("//article")
        cells = edition.read_chapter(chapter, language)["cells"]
        prose = "".join(text_of(cell) for cell in cells if cell["cell_type"] == "markdown")
        code = [text_of(c) for c in cells if "outputs" in c and "guard" not in tags_of(c)]
        shown = [node.text_content().strip() for node in article.find_class("highlight-ipython3")]
        assert shown == [source.strip() for source in code], chapter.name
        assert len(article.findall(".//img")) == json.dumps(cells).count('"image/png"')
        assert len(article.xpath(".//details[not(@open)]")) == json.dumps(cells).count("<details")
        assert len(article.xpath(".//math[@display='block']")) == prose.count("$$") // 2
        text = "".join(article.xpath(".//text()[not(ancestor::pre or ancestor::code)]"))
        assert re.findall(r".{0,20}(?:\$|\*\*|\\[a-z]|\]\().{0,20}", text) == [], chapter.name
        assert (folder / chapter.name).read_bytes() == edition.chapter_bytes(chapter, language)


@in_each_edition
def test_every_explorer_works_from_the_files_alone(site, page, language):
    chapters = [path for path in chapter_files() if b"plots.explore(" in path.read_bytes()]
    for chapter in chapters:
        page.goto((site / EDITIONS[language] / "notebooks" / f"{chapter.stem}.html").as_uri())
        assert page.locator(".tfm-explorer").count(), f"Refresh {chapter.name}."
        for explorer in page.locator(".tfm-explorer").all():
            assert explorer.get_attribute("lang") == language
            assert not explorer.locator("input").is_visible()
            matrix = explorer.locator(".ax-matrix canvas")
            for group in ("examples", "view", "layer"):
                for other in explorer.locator(f".ax-{group} [aria-checked=false]").all()[-1:]:
                    before = matrix.evaluate(PICTURE)
                    other.click()
                    assert matrix.evaluate(PICTURE) != before, chapter.name
            assert not re.search("NaN|undefined", explorer.inner_text())
    assert chapters


def test_a_reader_explores_unfolds_downloads_and_switches(url, page):
    page.goto(url)
    page.locator(f'.sidebar-tree a[href="{CHAPTER}"]').click()
    summary = page.locator(".ax-summary")
    assert summary.inner_text().startswith("“它” looks most at: “小猫”")
    page.locator(".ax-examples button", has_text="太高了").click()
    assert summary.inner_text().startswith("“它” looks most at: “桌子”")
    page.get_by_text("4 Softmax").click()
    assert "1.000" in page.locator(".ax-steps tfoot").inner_text()

    answer = page.locator("details p").first
    assert not answer.is_visible()
    page.locator("summary").first.click()
    assert answer.is_visible()

    page.get_by_role("link", name="中文").click()
    assert page.url == f"{url}zh/{CHAPTER}" and "自注意力" in page.locator("h1").inner_text()
    with page.expect_download() as download:
        page.get_by_role("link", name="下载笔记本").click()
    assert "自注意力" in Path(download.value.path()).read_text(encoding="utf-8")
    page.get_by_role("link", name="English").click()
    assert page.url == url + CHAPTER


@pytest.mark.parametrize(
    "language, query, chapter",
    [
        ("zh", "维特比算法", "13"),
        ("zh", "束搜索", "15"),
        ("en", "小猫", "02"),
        ("en", "masking", "06"),
    ],
)
def test_search_finds_words(url, page, language, query, chapter):
    page.goto(url + EDITIONS[language])
    page.locator(".sidebar-search").fill(query)
    page.keyboard.press("Enter")
    page.locator(".search-summary", has_text=re.compile(r"\S")).wait_for()
    found = {link.get_attribute("href")[:12] for link in page.locator(".search > li > a").all()}
    assert f"notebooks/{chapter}" in found
    assert len({link for link in found if link.startswith("notebooks")}) < len(chapter_files())


def test_no_page_is_wider_than_a_phone_and_the_dark_is_dark(site, pages, url, browser):
    with visit(browser, viewport={"width": 360, "height": 740}, color_scheme="dark") as page:
        failed = []
        page.on("response", lambda answer: answer.status < 400 or failed.append(answer.url))
        for name in (path.relative_to(site).as_posix() for path in pages):
            if not name.startswith("zh/docs/"):  # the same as the English
                page.goto(url + name)
                assert page.evaluate("document.documentElement.scrollWidth") == 360, name
        assert [address for address in failed if not address.endswith("favicon.ico")] == []
        page.goto(url + CHAPTER)
        style = "(node, name) => getComputedStyle(node)[name]"
        paper = page.locator(".tfm-explorer").evaluate(style, "backgroundColor")
        assert max(map(int, re.findall(r"\d+", paper))) < 60
        assert "brightness" in page.locator("img.plot").first.evaluate(style, "filter")
        screenshot(page, "site-phone-dark")
