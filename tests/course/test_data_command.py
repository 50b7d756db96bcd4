import hashlib

import pytest

from tfm_helpers.applied.public_data import catalogue
from tfm_helpers.applied.public_data.download import PublicFile, fetch
from tfm_helpers.course.cli import main

CONTENT = {"first/a.txt": b"a", "first/b.txt": b"b", "second/c.txt": b"c"}
FILES = [PublicFile(path, hashlib.sha256(data).hexdigest()) for path, data in CONTENT.items()]


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """Two small data sets, which only a mirror folder has."""
    for path, content in CONTENT.items():
        (tmp_path / "origin" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "origin" / path).write_bytes(content)
    small = {
        "first": catalogue.Download(tuple(FILES[:2]), 0.1, "01", "public domain"),
        "second": catalogue.Download((FILES[2],), 0.2, "02", "none stated"),
    }
    monkeypatch.setattr(catalogue, "CATALOGUE", small)
    monkeypatch.setenv("TFM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFM_DATA_MIRROR", str(tmp_path / "origin"))
    return tmp_path / "origin"


def test_the_list_gives_size_terms_and_state_and_fetches_nothing(origin, tmp_path, capsys):
    (origin / "second" / "c.txt").unlink()
    assert main(["data"]) == 0
    _, first, second, *_ = (" ".join(row.split()) for row in capsys.readouterr().out.splitlines())
    assert first == "first 0.1 MB 01 in the mirror public domain"
    assert second == "second 0.2 MB 02 not downloaded none stated"
    assert not (tmp_path / "cache").exists()
    (origin / "first" / "b.txt").write_bytes(b"cut short")
    assert catalogue.state("first") == "incomplete or damaged"


def test_fetch_fills_the_cache(origin):
    assert main(["data", "--fetch", "first"]) == 0
    assert [catalogue.state(n) for n in ("first", "second")] == ["in the cache", "in the mirror"]


def test_a_filled_folder_is_a_mirror_and_filling_again_mends_it(origin, tmp_path, monkeypatch):
    stick = tmp_path / "U 盘"
    assert main(["data", "--to", str(stick)]) == 0
    (stick / "first" / "a.txt").write_bytes(b"damaged")
    (stick / "notes.txt").write_bytes(b"mine")
    assert main(["data", "--to", str(stick)]) == 0
    monkeypatch.setenv("TFM_CACHE", str(tmp_path / "another laptop"))
    monkeypatch.setenv("TFM_DATA_MIRROR", str(stick))
    assert [fetch(file) for file in FILES] == list(CONTENT.values())
    assert (stick / "notes.txt").read_bytes() == b"mine"


def test_one_missing_set_does_not_stop_the_others(origin, tmp_path, capsys):
    (origin / "first" / "a.txt").unlink()
    assert main(["data", "--to", str(tmp_path / "stick")]) == 1
    assert "Still missing: first." in capsys.readouterr().err
    assert (tmp_path / "stick" / "second" / "c.txt").exists()


def test_a_wrong_name_and_a_file_for_a_folder_are_refused(origin, capsys):
    assert main(["data", "third"]) == main(["data", "--to", str(origin / "first" / "a.txt")]) == 1
    errors = capsys.readouterr().err
    assert "no 'third'. Choose from ['first', 'second']" in errors and "is a file" in errors


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.needs(n)) for n in catalogue.CATALOGUE]
)
@pytest.mark.slow
def test_the_listed_sizes_are_the_real_ones(name, tmp_path):
    catalogue.copy_to(tmp_path, name)
    files = [tmp_path / file.path for file in catalogue.CATALOGUE[name].files]
    size = sum(file.stat().st_size for file in files)
    for file in files:
        file.unlink()
    assert round(size / 1e6, 1) == catalogue.CATALOGUE[name].megabytes


def test_chinese_is_asked_for_or_is_that_of_the_copy_around(origin, tmp_path, monkeypatch, capsys):
    assert main(["data", "first", "--lang", "zh"]) == 0
    listing = capsys.readouterr().out
    assert listing.startswith("名称") and "在镜像中" in listing and "缓存位于" in listing
    (tmp_path / ".tfm-course.json").write_text('{":language": "zh"}', encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    assert main(["data", "third"]) == 1 and "没有 'third'" in capsys.readouterr().err
    assert main(["data", "--lang", "en"]) == 0 and capsys.readouterr().out.startswith("Name")
    with pytest.raises(SystemExit):
        main(["data", "--help", "--lang=zh"])
    assert "下载到本机" in capsys.readouterr().out
