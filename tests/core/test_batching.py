import pickle
import random

import pytest
import torch

from tfm_helpers import TextDataset, Vocabulary, make_batches, pad

VOCAB = Vocabulary(["<pad>", "<unk>", "好", "坏"])


def numbered(count):
    """Texts of random lengths. Each has a class of its own, by which it can be found again."""
    rng, labels = random.Random(count), [str(number) for number in range(count)]
    return TextDataset([("好" * rng.randint(0, 40), label) for label in labels], VOCAB, labels)


def order(loader):
    return [numbers.tolist() for _, numbers in loader]


def test_pad_fills_to_the_longest_or_cuts_to_a_length():
    assert pad([[5], [], [6, 7, 8]]).tolist() == [[5, 0, 0], [0, 0, 0], [6, 7, 8]]
    assert pad([[5], [6, 7, 8]], 2).tolist() == [[5, 0], [6, 7]]
    assert pad([[]]).tolist() == [[0]]
    assert pad([], 3).shape == (0, 3) and pad([]).dtype == torch.long


def test_a_dataset_encodes_cuts_and_numbers_by_the_list_of_labels():
    dataset = TextDataset([("好坏猫好", "b"), ("", "a")], VOCAB, ["c", "b", "a"], max_len=3)
    assert list(dataset) == [([2, 3, 1], 1), ([], 2)]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize(("count", "batch_size"), [(0, 4), (3, 8), (8, 4), (211, 2)])
def test_each_row_comes_once_an_epoch_with_its_own_label(shuffle, sort, count, batch_size):
    dataset = numbered(count)
    loader = make_batches(dataset, batch_size, shuffle=shuffle, sort_by_length=sort)
    batches, seen = list(loader), []
    assert len(batches) == len(loader)
    assert sum(len(ids) != batch_size for ids, _ in batches) <= 1
    for ids, numbers in batches:
        assert torch.equal(ids, pad([dataset[number][0] for number in numbers]))
        seen += numbers.tolist()
    assert (sorted(seen) if shuffle or sort else seen) == list(range(count))


def test_sorting_leaves_little_padding_and_pad_to_fixes_the_length():
    def padding(**options):
        loader = make_batches(numbered(400), 16, shuffle=True, **options)
        return sum(int((ids == 0).sum()) for ids, _ in loader)

    assert padding(sort_by_length=True) < padding() / 10
    assert {ids.size(1) for ids, _ in make_batches(numbered(20), 4, pad_to=64)} == {64}


@pytest.mark.parametrize("sort", [False, True])
def test_the_seed_alone_decides_the_order_of_each_epoch(sort):
    state = torch.get_rng_state(), random.getstate()
    first, again, other = (
        make_batches(numbered(60), 4, shuffle=True, sort_by_length=sort, seed=seed)
        for seed in (1, 1, 2)
    )
    epochs = [order(first), order(first)]
    assert epochs == [order(again), order(again)]
    assert epochs[1] != epochs[0] != order(other)
    assert torch.equal(torch.get_rng_state(), state[0]) and random.getstate() == state[1]


def test_a_loader_uses_no_workers_but_pickles_as_workers_on_windows_need():
    loader = make_batches(numbered(20), 4, shuffle=True, sort_by_length=True, pad_to=50)
    assert loader.num_workers == 0
    torch.testing.assert_close(list(pickle.loads(pickle.dumps(loader))), list(loader))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pad([[1]], 0), "at least 1"),
        (lambda: pad([1, 2, 3]), "list of lists"),
        (lambda: pad(["好坏"]), "list of lists"),
        (lambda: TextDataset([("好", "x")], VOCAB, ["a"]), "'x' is not among"),
        (lambda: TextDataset([("好", "a")], VOCAB, ["a", "b", "a"]), "each class once"),
        (lambda: TextDataset([], VOCAB, ["a"], max_len=0), "max_len"),
        (lambda: make_batches(numbered(2), 0), "batch_size"),
        (lambda: make_batches(numbered(2), pad_to=0), "pad_to"),
        (lambda: make_batches([("好", "a")]), "TextDataset"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
