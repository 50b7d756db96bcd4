import hashlib
import sys
from dataclasses import replace

import pytest

from tfm_helpers.applied.public_data import package_index
from tfm_helpers.applied.public_data.download import (
    PublicFile,
    _hide_credentials,
    cache_folder,
    fetch,
    on_github,
)

CONTENT = "体育\t标题".encode()
FILE = PublicFile("set/demo-1.0.tar.gz", hashlib.sha256(CONTENT).hexdigest())
ON_INDEX = replace(FILE, requirement="demo==1.0")


@pytest.fixture(autouse=True)
def settings(offline, monkeypatch):
    """pip's settings, without the second that it takes to ask pip."""
    settings = {"no-index": "1"}
    monkeypatch.setattr(package_index, "pip_settings", lambda: settings)
    return settings


def put(folder, content):
    (folder / "set").mkdir(parents=True)
    (folder / FILE.path).write_bytes(content)
    return str(folder)


def cached():
    files = (file for file in cache_folder().rglob("*") if file.is_file())
    return {file.relative_to(cache_folder()).as_posix(): file.read_bytes() for file in files}


def failure(file):
    with pytest.raises(FileNotFoundError) as caught:
        fetch(file)
    return str(caught.value)


def test_a_download_is_kept_and_a_warm_cache_asks_nobody(site, monkeypatch):
    site.pages["/a"] = CONTENT
    file = replace(FILE, urls=(f"{site.url}/a",))
    assert fetch(file) == CONTENT
    assert cached() == {FILE.path: CONTENT}
    site.requests.clear()
    monkeypatch.setattr(package_index, "pip_settings", pytest.fail)
    assert fetch(file) == CONTENT
    assert not site.requests


def test_a_mirror_folder_needs_no_pip_and_is_not_written_to(tmp_path, monkeypatch):
    monkeypatch.setenv("TFM_DATA_MIRROR", put(tmp_path / "镜像 folder", CONTENT))
    monkeypatch.setattr(package_index, "pip_settings", pytest.fail)
    assert fetch(ON_INDEX) == CONTENT
    assert [path.name for path in (tmp_path / "镜像 folder").rglob("*")] == ["set", FILE.name]


@pytest.mark.parametrize("ending", ["", "/"])
def test_a_mirror_address_is_tried_before_the_origin(site, monkeypatch, ending):
    site.pages = {f"/mirror/{FILE.path}": CONTENT, "/origin": CONTENT}
    monkeypatch.setenv("TFM_DATA_MIRROR", f"{site.url}/mirror{ending}")
    assert fetch(replace(FILE, urls=(f"{site.url}/origin",))) == CONTENT
    assert list(site.requests) == [f"/mirror/{FILE.path}"]


def test_a_mirror_can_be_a_file_address(tmp_path, monkeypatch):
    put(tmp_path / "a mirror", CONTENT)
    monkeypatch.setenv("TFM_DATA_MIRROR", (tmp_path / "a mirror").as_uri())
    assert fetch(FILE) == CONTENT


def test_a_requirement_comes_from_the_first_of_pips_places_that_has_it(site, settings, tmp_path):
    site.pages = {"/extra/demo/": b'<a href="/demo-1.0.tar.gz">x</a>', "/demo-1.0.tar.gz": CONTENT}
    settings["no-index"], settings["find-links"] = "0", (tmp_path / "missing").as_uri()
    settings["index-url"], settings["extra-index-url"] = f"{site.url}/main", f"{site.url}/extra"
    assert fetch(ON_INDEX) == CONTENT
    assert list(site.requests) == ["/main/demo/", "/extra/demo/", "/demo-1.0.tar.gz"]


def test_damaged_copies_are_passed_over_and_the_cache_is_mended(site, tmp_path, monkeypatch):
    put(cache_folder(), CONTENT[:-1])
    monkeypatch.setenv("TFM_DATA_MIRROR", put(tmp_path / "mirror", b"other data"))
    site.pages = {"/portal": b"<html>Log in</html>", "/moved": "/good", "/good": CONTENT}
    urls = tuple(f"{site.url}/{name}" for name in ("missing", "portal", "moved"))
    assert fetch(replace(FILE, urls=urls)) == CONTENT
    assert cached() == {FILE.path: CONTENT}


def test_a_wrong_hash_is_neither_returned_nor_kept(site):
    site.pages["/a"] = CONTENT + b"\n"
    assert f"{site.url}/a: wrong SHA-256" in failure(replace(FILE, urls=(f"{site.url}/a",)))
    assert not cached()


def test_a_failure_says_what_was_tried_and_following_its_advice_works(
    site, settings, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("TFM_DATA_MIRROR", str(tmp_path / "mirror"))
    settings["no-index"], settings["index-url"] = "0", f"{site.url}/simple"
    file = replace(ON_INDEX, urls=(f"{site.url}/a",))
    message = failure(file)
    tried = [line for line in message.splitlines() if line.startswith("  - ")]
    assert len(tried) == 4
    assert "the cache" in tried[0] and str(tmp_path / "mirror") in tried[1]
    assert f"{site.url}/simple" in tried[2] and "404" in tried[2] and "HTTP 404" in tried[3]
    assert f"\n  {cache_folder() / FILE.path}\n" in message
    assert FILE.sha256 in message and "demo==1.0" in message
    assert capfd.readouterr() == ("", "")
    put(cache_folder(), CONTENT)
    assert fetch(file) == CONTENT


def test_a_failure_shows_no_password_or_token(site, settings, monkeypatch):
    private = site.url.replace("://", "://someone:s3cret@")
    monkeypatch.setenv("TFM_DATA_MIRROR", private)
    settings["no-index"], settings["index-url"] = "0", f"{private}/simple"
    message = failure(replace(ON_INDEX, urls=(f"{site.url}/a?token=s3cret",)))
    assert "s3cret" not in message and "someone" not in message
    assert f"{site.server_port}/simple" in message


def test_without_unearth_the_failure_still_says_where_to_put_the_file(site, settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "unearth", None)
    settings["no-index"], settings["index-url"] = "0", site.url
    message = failure(ON_INDEX)
    assert "unearth" in message and str(cache_folder() / FILE.path) in message


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("TFM_DATA_MIRROR", put(tmp_path / "mirror", CONTENT))
    cache_folder().write_bytes(b"a file in the way")
    with pytest.warns(UserWarning, match="Set TFM_CACHE"):
        assert fetch(FILE) == CONTENT


def test_the_cache_is_the_users_own_unless_tfm_cache_moves_it(tmp_path, monkeypatch):
    assert cache_folder() == tmp_path / "cache"
    monkeypatch.delenv("TFM_CACHE")
    assert cache_folder().is_absolute() and "tfm-course" in cache_folder().parts


def test_an_error_hides_a_password_but_not_a_commit():
    address = f"https://example.test/gh/owner/repository@{'a' * 40}/file.txt"
    assert _hide_credentials(address) == address
    assert _hide_credentials(address.replace("//", "//me:p/w@")) == address.replace("//", "//***@")


def test_a_file_on_github_has_three_more_hosts():
    assert on_github("a", "owner/name", "c0ffee", "data/a", "").urls == (
        "https://raw.githubusercontent.com/owner/name/c0ffee/data/a",
        "https://cdn.jsdelivr.net/gh/owner/name@c0ffee/data/a",
        "https://fastly.jsdelivr.net/gh/owner/name@c0ffee/data/a",
        "https://gcore.jsdelivr.net/gh/owner/name@c0ffee/data/a",
    )
