"""What `check` says of a module, tried on changes to the folded solutions."""

from collections.abc import Callable

import pytest

import tfm_helpers as tfm
from tfm_helpers.course.chapters import all_pieces
from tfm_helpers.course.keeping import IMPORTS, definitions
from tfm_helpers.course.solutions import solutions_text

LAYER = """class MyEncoderLayer(nn.Module):
    def __init__(self, d_model, nhead, dim_ff, dropout=0.1, norm_first=True, activation=F.relu):
        super().__init__()
        self.norm2 = nn.LayerNorm(d_model)
        self.norm1 = nn.LayerNorm(d_model)
        self.feed_forward = MyFeedForward(d_model, dim_ff, activation)
        self.self_attention = MyMultiHeadAttention(d_model, nhead)
        self.drop = nn.Dropout(dropout)
        self.pre = norm_first

    def forward(self, x, mask=None):
        attend = lambda h: self.self_attention(h, h, h, mask)
        for sublayer, norm in ((attend, self.norm1), (self.feed_forward, self.norm2)):
            h = norm(x) if self.pre else x
            x = x + self.drop(sublayer(h))
            x = x if self.pre else norm(x)
        return x"""


def feedback(name, *changes):
    piece, names = all_pieces()[name], {"Callable": Callable}
    code = LAYER if name == "MyEncoderLayer" else definitions(solutions_text(piece.notebook))[name]
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    exec(IMPORTS + code, names)
    return tfm.check(piece.exercise, names[name])


def test_a_layer_written_another_way_passes():
    assert (result := feedback("MyEncoderLayer")).passed, result.message


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("super().__init__()", "pass", "super().__init__()"),
        ("self.norm1 = nn.LayerNorm(d_model)", "self.norm1 = self.norm2", "one and the same"),
        ("self.norm1", "self.first_norm", "no parameter norm1.weight"),
        ("self.pre = ", "self.spare = nn.Linear(1, 1); self.pre = ", "spare.weight"),
        ("(d_model, dim_ff, act", "(d_model, dim_ff + 1, act", "wrong shape"),
        ("self.pre = ", "self.scale = torch.ones(1); self.pre = ", "plain tensor"),
        ("self.pre = ", "self.norm1.requires_grad_(False); self.pre = ", "requires_grad=True"),
        ("self.pre = ", "nn.init.normal_(self.feed_forward.up.weight); self.pre = ", "start"),
        ("self.pre = ", "self.feed_forward.up.weight.data.abs_(); self.pre = ", "negative"),
        ("nn.Dropout(dropout)", "lambda x: F.dropout(x, dropout)", "After eval()"),
        ("nn.Dropout(dropout)", "nn.Dropout()", "probability of its own"),
        ("nn.Dropout(dropout)", "nn.Identity", "with brackets"),
        ("sublayer(h))", "sublayer(h) ^ 1)", "a power is written **"),
        (
            "        attend = ",
            "        if not self.pre: raise NotImplementedError\n        attend = ",
            "still to write",
        ),
        ("nn.Dropout(dropout)", "nn.Identity()", "drops nothing"),
        ("x + self.drop(sublayer(h))", "self.drop(x + sublayer(h))", "dropout"),
        ("sublayer(h))", "sublayer(h)).detach()", "gradient"),
        ("x = x + self.drop", "x += self.drop", "in place"),
        ("x = x + self.drop", "x = h + self.drop", "norm"),
        ("forward, self.norm2)", "forward, self.norm1)", "norm"),
        ("self, x, mask=None", "self, x", "forward must accept the arguments (self, x, mask)"),
        ("nhead, dim_ff, dropout", "heads, dim_ff, dropout", "__init__ must accept"),
        ("nn.Dropout", "nn.Dropuot", "AttributeError"),
        ("MyEncoderLayer(nn.Module)", "MyEncoderLayer", "inherits from nn.Module"),
    ],
)
def test_the_mistake_is_named(old, new, said):
    result = feedback("MyEncoderLayer", old, new)
    assert result.status in ("wrong", "error") and said in result.message.partition("\n\n")[0]


def test_layers_in_a_plain_list_are_named():
    result = feedback("MyEncoder", "nn.ModuleList(", "list(")
    assert result.mistake == "plain_list"


def test_half_an_answer_hears_about_its_first_half():
    blank = "        attend = ", "        raise NotImplementedError\n        attend = "
    right, wrong = (
        feedback("MyEncoderLayer", *blank),
        feedback("MyEncoderLayer", *blank, "norm1", "n"),
    )
    assert right.status == wrong.status == "not_attempted"
    assert "has the right layers" in right.message and "no parameter norm1" in wrong.message


def test_an_instance_is_refused():
    assert "class itself" in tfm.check("encoder_layer", tfm.EncoderLayer(8, 2)).message
