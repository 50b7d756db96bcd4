"""`python run.py site` replaces only what it built. tests/browser/test_site.py has the pages."""

import pytest

from tools.site import __main__ as site
from tools.site.sources import LINK, ROOT, _for_the_site


@pytest.fixture
def build(monkeypatch):
    def build(folder, *names):
        def stand_in(target, _):
            target.mkdir()
            for name in names:
                (target / name).write_bytes(b"built")

        monkeypatch.setattr(site, "build", stand_in)
        site.main([str(folder)])

    return build


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("name", ["", "index.html"])
def test_someone_elses_folder_or_file_is_refused(tmp_path, build, name):
    (tmp_path / "index.html").write_bytes(b"mine")
    with pytest.raises(SystemExit, match="not a site of this course"):
        build(tmp_path / name, "index.html")
    assert contents(tmp_path) == {"index.html": b"mine"}


def test_a_second_build_drops_old_pages_and_keeps_what_was_added(tmp_path, build):
    build(tmp_path, "index.html", "old.html")
    (tmp_path / "CNAME").write_bytes(b"mine")
    build(tmp_path, "index.html")
    assert contents(tmp_path) == {"index.html": b"built", "CNAME": b"mine"}
    with pytest.raises(SystemExit, match="CNAME was not built here"):
        build(tmp_path, "CNAME")
    assert contents(tmp_path) == {"index.html": b"built", "CNAME": b"mine"}


def test_a_failed_build_leaves_the_site_as_it_was(tmp_path, build):
    build(tmp_path, "index.html")
    with pytest.raises(SystemExit, match="was not built"):
        build(tmp_path, "new.html", "no such folder/page.html")
    assert contents(tmp_path) == {"index.html": b"built"}


def test_a_repository_that_colab_cannot_read_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        site.main([str(tmp_path), "--repository", "https://gitlab.com/someone/course"])
    assert "https://github.com/OWNER/NAME" in capsys.readouterr().err


def test_without_a_repository_a_link_to_code_is_its_label_and_code_is_no_link():
    def linked(text):
        return LINK.sub(lambda link: _for_the_site(link, ROOT / "README.md", {}, ""), text)

    assert linked("[`run.py`](run.py), `f[i](x)`, $a[i](x)$") == "`run.py`, `f[i](x)`, $a[i](x)$"
    with pytest.raises(ValueError, match="gone.md, which does not exist"):
        linked("[a page](gone.md)")
