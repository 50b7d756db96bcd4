"""A test here takes `lab`, JupyterLab on a learner's copy of the course, or a bare `page`.

For Chinese: `@pytest.mark.parametrize("server", ["en", "zh"], indirect=True)`.
Each module sets `pytestmark = pytest.mark.slow`.
"""

import pytest

from tools.browser import Lab, chromium, serve, visit, why_no_browser


@pytest.fixture(scope="module")  # No longer: while it lasts, Playwright holds the event loop.
def browser():
    if reason := why_no_browser():
        pytest.skip(reason)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if the page throws an error or tries to leave localhost."""
    with visit(browser) as page:
        yield page


@pytest.fixture(scope="module")
def server(request, browser, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lab"), getattr(request, "param", "en")) as server:
        yield server


@pytest.fixture
def lab(server, page):
    return Lab(page, server)
