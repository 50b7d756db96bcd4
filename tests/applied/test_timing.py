import pytest

from tfm_helpers.applied import efficiency
from tfm_helpers.applied.efficiency import median_seconds


def test_calls_take_turns_and_the_first_round_is_dropped(monkeypatch):
    now, order = [0.0], []
    monkeypatch.setattr(efficiency, "_clock", lambda: now[0])

    def taking(name, *seconds):
        durations = iter(seconds)

        def call():
            order.append(name)
            now[0] += next(durations)

        return call

    calls = {"a": taking("a", 100, 1, 50, 2), "b": taking("b", 100, 5, 4, 3)}
    assert median_seconds(calls, 3) == {"a": 2, "b": 4}
    assert order == ["a", "b"] * 4


def test_the_real_clock_runs_forwards():
    assert median_seconds({"sum": lambda: sum(range(10_000))}, 1)["sum"] > 0


@pytest.mark.parametrize(
    ("calls", "repeats", "message"),
    [({"a": int}, 0, "at least 1"), ({"a": 3}, 1, "not to their results"), (int, 1, "map names")],
)
def test_bad_input(calls, repeats, message):
    with pytest.raises(ValueError, match=message):
        median_seconds(calls, repeats)
