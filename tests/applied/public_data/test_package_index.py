import base64
import os
from urllib.request import getproxies

import pytest

from tfm_helpers.applied.public_data.package_index import (
    DEFAULT_INDEX,
    Place,
    pip_settings,
    places,
    read_archive,
    read_url,
    without_spare_socks,
)

NAME = "demo-1.0.tar.gz"
pytestmark = pytest.mark.usefixtures("offline")


def listing(*addresses):
    return "".join(f'<a href="{address}">file</a>' for address in addresses).encode()


def read(option, address, **settings):
    return read_archive(Place(option, str(address)), "demo==1.0", NAME, settings)


def test_settings_come_from_pips_file_and_variables_win(tmp_path, monkeypatch):
    file = tmp_path / "pip.conf"
    file.write_text(
        "[global]\nindex-url = http://127.0.0.1/global\ntimeout = 5\nquiet = 3\n"
        "trusted-host =\n    127.0.0.1\n    localhost\n"
        "[install]\nindex_url = http://127.0.0.1/install?a=b\n"
        "[list]\nformat = json\n",
        encoding="utf-8",
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "7")
    settings = pip_settings()
    assert settings["index-url"] == "http://127.0.0.1/install?a=b"
    assert settings["trusted-host"].split() == ["127.0.0.1", "localhost"]
    assert settings["timeout"] == "7"
    assert "format" not in settings


def test_places_are_those_of_pip():
    assert places({}) == [("index-url", DEFAULT_INDEX)]
    settings = {"index-url": "main", "extra-index-url": "a\nb", "find-links": "wheels"}
    assert [place.address for place in places(settings)] == ["wheels", "main", "a", "b"]
    assert places(settings | {"no-index": "True"}) == [("find-links", "wheels")]


def test_the_default_index_is_unearths(site, monkeypatch):
    import unearth

    class Finder(unearth.PackageFinder):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            if not options:
                self.sources[0]["url"] = site.url

    monkeypatch.setattr(unearth, "PackageFinder", Finder)
    site.pages = {"/demo/": listing(NAME), f"/demo/{NAME}": b"archive"}
    assert read("index-url", DEFAULT_INDEX) == b"archive"


def test_only_the_named_source_archive_is_downloaded(site):
    names = ["demo-1.0-py3-none-any.whl", f"{NAME}#sha256=00", "demo-2.0.tar.gz"]
    site.pages["/simple/demo/"] = listing(*(f"../../files/{name}" for name in names))
    site.pages[f"/files/{NAME}"] = b"archive"
    assert read("index-url", f"{site.url}/simple") == b"archive"
    assert list(site.requests) == ["/simple/demo/", f"/files/{NAME}"]


def test_an_index_without_the_archive_says_so(site):
    site.pages["/demo/"] = listing("demo-1.0-py3-none-any.whl")
    with pytest.raises(LookupError, match=f"does not list {NAME}"):
        read("index-url", site.url)


def test_folders_serve_as_find_links_and_as_an_index(tmp_path):
    folder = tmp_path / "my index" / "demo"
    folder.mkdir(parents=True)
    (folder / NAME).write_bytes(b"archive")
    assert read("find-links", folder) == b"archive"
    (folder / "index.html").write_bytes(listing(NAME))
    assert read("index-url", folder.parent.as_uri()) == b"archive"


@pytest.mark.parametrize("elsewhere", [False, True])
def test_an_indexs_password_goes_to_that_index_only(site, other_site, elsewhere):
    files = other_site if elsewhere else site
    site.pages["/simple/demo/"] = listing(f"{files.url}/{NAME}")
    files.pages[f"/{NAME}"] = b"archive"
    assert read("index-url", site.url.replace("://", "://me:pass@") + "/simple") == b"archive"
    password = f"Basic {base64.b64encode(b'me:pass').decode()}"
    assert site.requests["/simple/demo/"]["Authorization"] == password
    assert files.requests[f"/{NAME}"]["Authorization"] == (None if elsewhere else password)


@pytest.mark.parametrize("trusted", ["", "127.0.0.1"])
def test_pips_proxy_is_used(site, other_site, trusted):
    other_site.pages[f"{site.url}/a"] = b"through the proxy"
    settings = {"proxy": other_site.url.removeprefix("http://"), "trusted-host": trusted}
    assert read_url(f"{site.url}/a", settings) == b"through the proxy"
    assert not site.requests


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_socks_proxy_is_passed_over_only_beside_another(site, other_site, monkeypatch, scheme):
    socks = other_site.url.replace("http", scheme)
    monkeypatch.setenv("all_proxy", socks)
    monkeypatch.setenv("ALL_PROXY", socks)
    monkeypatch.setenv("NO_PROXY", "localhost,::1")
    with without_spare_socks():
        assert getproxies()["all"] == socks

    monkeypatch.setenv("http_proxy", other_site.url)
    monkeypatch.setenv("https_proxy", other_site.url)
    other_site.pages[f"{site.url}/a"] = b"through the proxy"
    assert read_url(f"{site.url}/a", {}) == b"through the proxy"
    assert not site.requests and getproxies()["all"] == os.environ["ALL_PROXY"] == socks
