"""A generated test of memory: hear the colours of some animals, wait, then name them all."""

import torch
from torch import Tensor

from ...core.text import PAD, UNK, Vocabulary

COLOURS = "红橙黄绿蓝紫黑白"  # red, orange, yellow, green, blue, purple, black, white
# cat, dog, bird, fish, horse, ox, sheep, pig, and 24 more
ANIMALS = "猫狗鸟鱼马牛羊猪鸡鸭鹅兔鼠虎龙蛇猴熊狼鹿象狮豹狐龟蛙虾蟹鹰鹤蜂蝶"
FILLERS = "嗯啊哦呃呀哈唉嘿"  # noises such as "um" and "ah"

_FACTS = [colour + animal for animal in ANIMALS for colour in COLOURS]
RECALL_VOCAB = Vocabulary([PAD, UNK, *FILLERS, *_FACTS])


def recall_task(
    size: int, *, facts: int = 1, distance: int = 0, seed: int = 0
) -> tuple[Tensor, Tensor]:
    """Return `size` stories as ids, (size, facts + distance), and their answers, (size, facts).

    A story gives each of the first `facts` animals one of eight colours, in a random order and
    one token each, such as 红猫 (red cat). Then come `distance` fillers. Column i of the answers
    holds the colour of animal i, from 0 to 7. `RECALL_VOCAB` decodes the ids.
    """
    for name, count in {"size": size, "facts": facts, "distance": distance}.items():
        if not hasattr(count, "__index__"):
            raise ValueError(f"{name} must be a whole number; got {count!r}.")
    if not 1 <= facts <= len(ANIMALS):
        raise ValueError(f"facts must be from 1 to {len(ANIMALS)}, one per animal; got {facts}.")
    if size < 1 or distance < 0:
        raise ValueError(
            f"size must be at least 1 and distance at least 0; got {size} and {distance}."
        )
    generator = torch.Generator().manual_seed(seed)
    answers = torch.randint(len(COLOURS), (size, facts), generator=generator)
    animals = torch.rand(size, facts, generator=generator).argsort(dim=1)
    told = RECALL_VOCAB[_FACTS[0]] + animals * len(COLOURS) + answers.gather(1, animals)
    noise = torch.randint(len(FILLERS), (size, distance), generator=generator)
    return torch.cat([told, RECALL_VOCAB[FILLERS[0]] + noise], dim=1), answers
