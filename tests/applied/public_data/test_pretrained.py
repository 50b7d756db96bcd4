"""Finding, loading and using BERT. Every source is a folder or a server made by the test."""

import hashlib
import logging
import shutil
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from torch.testing import assert_close

import tfm_helpers as tfm
from tfm_helpers.applied.public_data import catalogue, package_index, pretrained
from tfm_helpers.applied.public_data.download import cache_folder

CONTENT = {name: f"the bytes of {name}".encode() for name in tfm.BERT_FILES}
HASHES = {name: hashlib.sha256(content).hexdigest() for name, content in CONTENT.items()}
BERT = replace(pretrained.BERT, sha256=HASHES)
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"小猫太累了"]


class Hub(BaseHTTPRequestHandler):
    """As much of the hub as a download needs."""

    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers))
        name = self.path.removeprefix(f"/{BERT.name}/resolve/").partition("/")[2]
        content = self.server.files.get(name, b"")
        self.send_response(200 if content else self.server.refusal)
        self.send_header("X-Repo-Commit", BERT.revision)
        self.send_header("X-HF-Warning", "Please log in.")
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        for header in self.server.passed_on.items():
            self.send_header(*header)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(offline, monkeypatch, tmp_path):
    """A hub that is out of service until it is given `files`, and empty caches."""
    from huggingface_hub import constants

    def loopback_only(host, *args, look_up=socket.getaddrinfo, **options):
        if host != "127.0.0.1":
            pytest.fail(f"A test must not reach {host}.")
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setattr(pretrained, "BERT", BERT)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests, server.refusal, server.passed_on = {}, [], 503, {}
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mirror(site, monkeypatch):
    site.pages = {f"/bert-base-chinese/{name}": content for name, content in CONTENT.items()}
    monkeypatch.setattr(package_index, "pip_settings", dict)  # saves starting pip
    return site


def fill(folder):
    folder.mkdir(parents=True)
    for name, content in CONTENT.items():
        (folder / name).write_bytes(content)
    return folder


def contents(folder):
    return {name: (folder / name).read_bytes() for name in tfm.BERT_FILES}


def test_local_places_are_tried_in_order_without_the_network(hub, monkeypatch, tmp_path):
    assert tfm.local_bert() is None and not hub.requests
    hub.files = CONTENT
    from_hub = tfm.find_bert()
    hub.requests.clear()
    assert tfm.find_bert() == tfm.local_bert() == from_hub

    on_stick = fill(tmp_path / "stick" / "bert-base-chinese")
    monkeypatch.setenv("TFM_DATA_MIRROR", str(on_stick.parent))
    assert tfm.find_bert() == on_stick
    cached = fill(cache_folder() / "bert-base-chinese")
    assert tfm.find_bert() == cached
    assert tfm.find_bert(str(fill(tmp_path / "模型"))) == tmp_path / "模型"
    (cached / "vocab.txt").unlink()
    assert tfm.find_bert() == on_stick
    assert not hub.requests


def test_the_hub_is_read_silently_and_without_a_token(hub, monkeypatch, capfd, caplog):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    hub.files = CONTENT
    assert contents(tfm.find_bert()) == CONTENT
    assert not [path for path, headers in hub.requests if "Authorization" in headers]
    assert capfd.readouterr() == ("", "") and not caplog.records
    assert logging.root.manager.disable == logging.NOTSET


def test_a_download_shows_a_bar_that_is_not_red(hub, monkeypatch, capfd):
    monkeypatch.delenv("TFM_PROGRESS")
    hub.files = CONTENT
    tfm.find_bert()
    out, err = capfd.readouterr()
    assert "model.safetensors" in out and not err


def test_half_a_download_does_not_count(hub):
    hub.files, hub.refusal = {name: CONTENT[name] for name in tfm.BERT_FILES[:-1]}, 403
    with pytest.raises(FileNotFoundError, match="Could not get"):
        tfm.find_bert()
    assert tfm.local_bert() is None


def test_the_hub_is_asked_for_the_pinned_revision_only(hub):
    hub.files = CONTENT
    tfm.find_bert()
    asked = [path for path, _ in hub.requests if "/resolve/" in path]
    assert asked and all(f"/resolve/{BERT.revision}/" in path for path in asked)


@pytest.mark.parametrize("name", tfm.BERT_FILES)
def test_a_wrong_file_from_the_hub_is_not_used_and_is_replaced_later(hub, name):
    hub.files = CONTENT | {name: b"something else"}
    with pytest.raises(FileNotFoundError, match=f"wrong SHA-256 of {name}"):
        tfm.find_bert()
    assert tfm.local_bert() is None
    hub.files = CONTENT
    assert contents(tfm.find_bert()) == CONTENT


def test_damaged_copies_are_passed_over_but_a_named_folder_is_not_checked(hub):
    cached = fill(cache_folder() / "bert-base-chinese")
    (cached / "vocab.txt").write_bytes(b"another vocabulary")
    assert tfm.local_bert() is None and tfm.find_bert(cached) == cached
    hub.files = CONTENT
    (tfm.find_bert() / "model.safetensors").write_bytes(b"cut")
    assert contents(tfm.find_bert()) == CONTENT


@pytest.mark.parametrize("commit", [BERT.revision, "b" * 40])
def test_a_copy_that_was_downloaded_as_main_is_used(hub, tmp_path, commit):
    repository = tmp_path / "hub" / "models--google-bert--bert-base-chinese"
    snapshot = fill(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_bytes(commit.encode())
    assert tfm.find_bert() == snapshot and not hub.requests


def test_bert_is_copied_from_the_hub_to_a_mirror_folder(hub, monkeypatch, tmp_path):
    download = catalogue.Download(BERT.files, 0, "16", "", BERT)
    monkeypatch.setitem(catalogue.CATALOGUE, "bert", download)
    hub.files = CONTENT
    catalogue.copy_to(tmp_path / "stick", "bert")
    assert contents(tmp_path / "stick" / "bert-base-chinese") == CONTENT
    assert catalogue.state("bert") == "in the hub's cache"


def test_a_named_folder_is_never_replaced_by_another(hub, tmp_path):
    fill(cache_folder() / "bert-base-chinese")
    (fill(tmp_path / "mine") / "model.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match="mine lacks model.safetensors"):
        tfm.find_bert(tmp_path / "mine")


def test_a_mirror_url_fills_the_cache_before_the_hub_is_asked(hub, mirror, monkeypatch):
    monkeypatch.setenv("TFM_DATA_MIRROR", mirror.url + "/")
    assert tfm.local_bert() is None and not mirror.requests
    found = tfm.find_bert()
    assert found == cache_folder() / "bert-base-chinese" == tfm.local_bert()
    assert contents(found) == CONTENT and not hub.requests


def test_a_wrong_file_on_the_mirror_is_not_kept(hub, mirror, monkeypatch):
    monkeypatch.setenv("TFM_DATA_MIRROR", mirror.url.replace("://", "://teacher:secret@"))
    mirror.pages["/bert-base-chinese/model.safetensors"] = b"<html>Please log in</html>"
    with pytest.raises(FileNotFoundError, match="wrong SHA-256") as caught:
        tfm.find_bert()
    assert "secret" not in str(caught.value) and tfm.local_bert() is None
    hub.files = CONTENT
    assert contents(tfm.find_bert()) == CONTENT


def test_a_hub_out_of_service_is_asked_once_and_the_error_says_what_to_do(hub):
    with pytest.raises(FileNotFoundError) as caught:
        tfm.find_bert()
    for part in ("503", "HF_ENDPOINT", str(cache_folder() / "bert-base-chinese"), *tfm.BERT_FILES):
        assert part in str(caught.value)
    assert len(hub.requests) == 1


def test_a_mirror_that_passes_on_xets_headers_serves_the_files_itself(hub, site, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    hub.files = CONTENT
    hub.passed_on = {"X-Xet-Hash": "0" * 64, "X-Xet-Refresh-Route": f"{site.url}/token"}
    assert contents(tfm.find_bert()) == CONTENT
    assert not site.requests and constants.HF_HUB_DISABLE_XET is False


def test_a_socks_proxy_beside_another_does_not_stop_the_hub(hub, site, monkeypatch):
    from huggingface_hub import close_session

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("https_proxy", site.url)
    monkeypatch.setenv("all_proxy", site.url.replace("http", "socks"))
    hub.files = CONTENT
    close_session()  # The client reads the proxies when it is made.
    try:
        assert contents(tfm.find_bert()) == CONTENT
    finally:
        close_session()


def test_a_hub_that_never_answers_is_given_up(hub, monkeypatch):
    monkeypatch.setattr(pretrained, "_PATIENCE", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(FileNotFoundError, match="timed out"):
            tfm.find_bert()


def test_a_missing_transformers_is_explained_before_any_download(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ModuleNotFoundError, match="run.py install pretrained"):
        tfm.load_bert()
    assert not hub.requests


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A tiny BERT. Like the real one, it holds weights that the masked model does not use."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12}
    sizes |= {"vocab_size": len(TOKENS), "num_hidden_layers": 1, "max_position_embeddings": 8}
    torch.manual_seed(0)
    model = transformers.BertForPreTraining(transformers.BertConfig(**sizes, initializer_range=1.0))
    folder = tmp_path_factory.mktemp("bert")
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(TOKENS) + "\n", encoding="utf-8")
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}', encoding="utf-8")
    return folder, model.eval()


def test_blanks_get_the_saved_models_probabilities(saved):
    tokeniser, model = tfm.load_bert(saved[0])
    ids = torch.tensor([[2, 5, 4, 1, 4, 3]])  # 犇 is unknown
    expected = saved[1](ids).prediction_logits[0, [2, 4]].softmax(dim=-1)
    found = tfm.fill_blanks(model.train(), tokeniser, "小[MASK]犇[MASK]", top=len(TOKENS))
    assert_close(torch.tensor([[blank[t] for t in TOKENS] for blank in found]), expected)
    assert model.training
    best = tfm.fill_blanks(model, tokeniser, "小[MASK]犇[MASK]", top=1)
    assert [list(blank) for blank in best] == [[TOKENS[i]] for i in expected.argmax(dim=-1)]


@pytest.mark.parametrize(
    ("text", "top", "message"),
    [
        ("", 5, r"needs a \[MASK\]"),
        ("小[mask]", 5, "in capitals"),
        (["[MASK]"], 5, r"needs a \[MASK\]"),
        ("猫" * 6 + "[MASK]", 5, "9 tokens, but this model has only 8"),
        ("[MASK]", 0, "top must be"),
    ],
)
def test_bad_blanks_are_explained(saved, text, top, message):
    tokeniser, model = tfm.load_bert(saved[0])
    with pytest.raises(ValueError, match=message):
        tfm.fill_blanks(model, tokeniser, text, top)


@pytest.mark.parametrize("name", tfm.BERT_FILES)
def test_a_file_cut_short_is_explained(saved, tmp_path, name):
    folder = shutil.copytree(saved[0], tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes()[:15])
    with pytest.raises(ValueError, match="cut short"):
        tfm.load_bert(folder)


def test_weights_are_never_left_random(saved, tmp_path):
    folder = shutil.copytree(saved[0], tmp_path / "copy")
    saved[1].bert.save_pretrained(folder)
    with pytest.raises(ValueError, match="masked-language head"):
        tfm.load_bert(folder)


def test_a_decoder_is_loaded_from_a_folder_in_fp32(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 3, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.Qwen2Config(**sizes, num_attention_heads=2, num_key_value_heads=1)
    transformers.Qwen2ForCausalLM(config).bfloat16().save_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError, match="lacks tokenizer_config.json, tokenizer.json"):
        tfm.load_decoder(tmp_path)
    transformers.Qwen2Tokenizer({"a": 0, "b": 1}, []).save_pretrained(tmp_path)
    tokeniser, model = tfm.load_decoder(tmp_path)
    assert tokeniser.encode("ba") == [1, 0] and model.dtype == torch.float32


@pytest.mark.slow
@pytest.mark.needs("bert")
def test_the_real_bert_loads_silently_and_equals_our_encoder():
    program = """
import tfm_helpers as tfm
tokeniser, model = tfm.load_bert()
ids = tokeniser(["小猫太累了", ""], padding=True, return_tensors="pt").input_ids
theirs = model.bert(ids, attention_mask=ids != 0).last_hidden_state
assert 100 not in ids and (tfm.Bert.from_transformers(model)(ids) - theirs).abs().max() < 1e-4
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
