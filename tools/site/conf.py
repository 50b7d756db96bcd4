"""Sphinx's settings. Formulas become MathML, so no page needs anything from elsewhere."""

import json
import re
from importlib.resources import files
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish

extensions = ["myst_parser"]
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4
smartquotes = False
highlight_language = "text"
templates_path = ["templates"]
html_theme = "furo"
html_static_path = ["site.css", "../../tfm_helpers/plots/explorer/explorer.css"]
html_static_path += [str(files("ziamath.fonts") / "STIXTwoMath-Regular.ttf")]  # for formulas
html_css_files = ["explorer.css", "site.css"]
html_copy_source = html_use_index = html_show_copyright = False
html_math_renderer = "mathml"
html_search_language = "pairs"

HANZI = "一-鿿"


class SearchPairs(SearchEnglish):
    """Chinese has no spaces, and a dictionary would miss our terms, so pairs are indexed."""

    lang = "pairs"
    js_splitter_code = rf"""
        var splitQuery = (query) => (query.match(/[{HANZI}]+|\w+/g) ?? []).flatMap((run) =>
          /^\w|^.$/.test(run) ? run : [...run.slice(1)].map((next, i) => run[i] + next));
    """

    def split(self, input: str) -> list[str]:
        return re.findall(rf"(?a)\w+|[{HANZI}]", input) + re.findall(f"(?=([{HANZI}]{{2}}))", input)


def write_formula(writer: Any, node: nodes.Element) -> None:
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def fill_page(app: Sphinx, page: str, _: str, context: dict[str, Any], __: Any) -> None:
    context["docstitle"] = app.env.titles["index"].astext()
    context["buttons"] = json.loads((context.get("meta") or {}).get("buttons", "{}"))


def setup(app: Sphinx) -> None:
    app.add_search_language(SearchPairs)
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("html-page-context", fill_page, priority=100)
