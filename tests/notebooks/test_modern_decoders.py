"""Chapter 17's switch to Qwen, its guided reading, and pieces that are written another way."""

import codecs
import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.support.material import course_folder

TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture
def modern():
    return pytest.importorskip("nbformat").read(course_folder() / "17_modern_decoders.ipynb", 4)


def save_a_tiny_qwen(folder):
    transformers = pytest.importorskip("transformers")
    letters = sorted(pytest.importorskip("tokenizers").pre_tokenizers.ByteLevel.alphabet())
    merges = [("å", "°"), ("å°", "ı"), ("t", "t"), ("i", "tt"), ("Ġ", "k")]
    tokens = [*letters, *map("".join, merges), "<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokeniser = transformers.Qwen2Tokenizer(
        vocab={token: i for i, token in enumerate(tokens)},
        merges=merges,
        eos_token="<|im_end|>",
        extra_special_tokens=["<|im_start|>"],
        chat_template=TEMPLATE,
    )
    config = transformers.Qwen2Config(
        vocab_size=len(tokens) + 8,  # as in the published one, some rows have no token
        hidden_size=56,
        intermediate_size=40,
        num_hidden_layers=2,
        num_attention_heads=14,
        num_key_value_heads=2,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    model = transformers.Qwen2ForCausalLM(config)
    for parameter in model.parameters():  # or the biases would be 0, and not be missed
        nn.init.normal_(parameter, std=0.4)
    model.bfloat16().save_pretrained(folder)
    tokeniser.save_pretrained(folder)


@pytest.mark.slow
def test_the_whole_chapter_runs_after_the_switch_to_qwen(modern, tmp_path):
    from tools.refresh import execute

    save_a_tiny_qwen(tmp_path)
    cells = {cell.id: cell for cell in modern.cells if cell.cell_type == "code"}
    cells["set-up"].source += f"\nsnapshot_download = lambda name: {str(tmp_path)!r}"
    cells["load"].source = cells["load"].source.replace("QWEN = False", "QWEN = True")
    execute(modern)
    assert "qkv_bias = True" in cells["settings"].outputs[0].text
    assert all(out.get("name") != "stderr" for cell in cells.values() for out in cell.outputs)


@pytest.mark.slow
def test_the_guided_reading_names_what_the_librarys_file_holds(modern):
    library = pytest.importorskip("transformers.models.llama.modeling_llama")
    (reading,) = (cell.source for cell in modern.cells if cell.id == "reading")
    first_column = " ".join(re.findall(r"(?m)^\| (`[^|]*)\|", reading))
    names = re.findall(r"`(\w+)`", first_column)
    assert names and [name for name in names if not hasattr(library, name)] == []


def complex_rope(x, base, start=0):
    length, half = x.size(-2), x.size(-1) // 2
    speeds = torch.exp(-math.log(base) * torch.arange(half).double() / half)
    angles = torch.outer(torch.arange(length).double() + start, speeds)
    turned = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], dim=-1).to(x.dtype)


class FusedAttention(nn.Module):
    def __init__(self, d_model, nhead, kv_heads, base, qkv_bias=False):
        super().__init__()
        self.d_k, self.base = d_model // nhead, base
        self.w_o = nn.Linear(d_model, d_model, bias=False)
        self.w_q, self.w_k, self.w_v = (
            nn.Linear(d_model, heads * self.d_k, qkv_bias) for heads in (nhead, kv_heads, kv_heads)
        )

    def forward(self, x, cache=None):
        cache = {} if cache is None else cache
        layers = (self.w_q, self.w_k, self.w_v)
        q, k, v = (w(x).unflatten(-1, (-1, self.d_k)).transpose(1, 2) for w in layers)
        past = cache.get("key", k[:, :, :0]).size(2)
        for name, new in {"value": v, "key": complex_rope(k, self.base, past)}.items():
            cache[name] = torch.cat([cache.get(name, new[:, :, :0]), new], dim=2)
        mask = torch.ones(x.size(1), past + x.size(1), dtype=torch.bool).tril(past)
        heads = F.scaled_dot_product_attention(
            complex_rope(q, self.base, past), cache["key"], cache["value"], mask, enable_gqa=True
        )
        return self.w_o(heads.transpose(1, 2).flatten(2))


def streamed_by_python(tokens):
    return [*map(codecs.getincrementaldecoder("utf-8")().decode, tokens)]


def parameters_of_a_llama(vocab_size, num_layers, d_model, nhead, kv_heads, dim_ff, tied):
    with torch.device("meta"):
        model = tfm.Llama(
            vocab_size, d_model, nhead, num_layers, dim_ff, kv_heads=kv_heads, tie_embeddings=tied
        )
    return sum(parameter.numel() for parameter in model.parameters())


OTHER_WAYS = {
    "rope_halves": complex_rope,
    "shared_heads_bug": lambda x, nhead: x[:, torch.arange(nhead) * x.size(1) // nhead],
    "grouped_attention": FusedAttention,
    "streamed_text": streamed_by_python,
    "llama_parameters": parameters_of_a_llama,
}


@pytest.mark.parametrize("name", OTHER_WAYS)
def test_an_answer_that_is_written_another_way_passes(name):
    feedback = tfm.check(name, OTHER_WAYS[name])
    assert feedback.passed, feedback.message
