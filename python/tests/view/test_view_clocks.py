"""Playback keeps a recording's real pace, whatever its writers' clocks say."""

import math
import random
from collections import Counter

import pytest
from support import message

from scenelog import create_graph
from scenelog.view._playback.options import Options
from scenelog.view._playback.pace import schedule
from scenelog.view._playback.timeline import Timeline

EPOCH, HOUR, YEAR = 1.76e9, 3600, 365 * 86400


@pytest.fixture
def play(store):
    """Takes each entry's writer and clock, in seconds from `EPOCH`. Gives when each is due."""

    def play(entries, in_seconds=""):
        counts = Counter()

        def stamped(position, writer, clock):
            counts[writer] += 1
            stamp = (EPOCH + clock) * (1 if writer in in_seconds else 1000)
            return message(counts[writer], session=writer, lamport=position, timestamp=stamp)

        store.append_batch(stamped(n, *entry) for n, entry in enumerate(entries, 1))
        return [due for due, _ in schedule(store, 0, speed=1, max_pause=math.inf)]

    return play


def alone(clocks):
    return [("a", clock) for clock in clocks]


def near(times, within=1e-3):
    return pytest.approx(list(times), abs=within)


@pytest.mark.parametrize("step", [-HOUR, -10, -EPOCH, 2 * YEAR])
@pytest.mark.parametrize("writer", [lambda n: "a", str], ids=["one writer", "a writer each"])
def test_a_clock_that_is_set_loses_one_interval(play, step, writer):
    due = play((writer(n), n + step * (n >= 20)) for n in range(40))
    assert due == near([*range(20), *range(19, 39)])


@pytest.mark.parametrize("error", [30, HOUR, 3 * YEAR, 1e300, -30, -HOUR, -EPOCH])
@pytest.mark.parametrize("wild", [{5}, {5, 7}])
def test_wild_stamps_add_no_time(play, error, wild):
    due = play(alone(n + error * (n in wild) for n in range(12)))
    assert due == near(max(set(range(n + 1)) - wild) for n in range(12))


@pytest.mark.parametrize("error", [3 * YEAR, -EPOCH])
def test_a_clock_that_is_wrong_for_a_while_keeps_its_pace(play, error):
    due = play(alone(n + error * (5 <= n < 50) for n in range(60)))
    assert due == near([*range(5), *range(4, 49), *range(50, 60)], within=2.001)


@pytest.mark.parametrize("error", [3 * YEAR, -EPOCH])
def test_wild_stamps_at_either_end_add_no_time(play, error):
    assert play(alone([error, 1, 2, 3, 2 * error])) == near([0, 0, 1, 2, 2])


def test_unlike_wild_stamps_in_a_row_add_no_time(play):
    assert play(alone([0, 1, HOUR, -EPOCH, 3 * YEAR, 5])) == near([0, 1, 1, 1, 1, 5])


@pytest.mark.parametrize("skew", [HOUR, -HOUR, 10, -10, 0])
@pytest.mark.parametrize("every", [2, 10])
def test_writers_whose_clocks_differ_share_one_pace(play, skew, every):
    entries = [("b", n / 10 + skew) if n % every else ("a", n / 10) for n in range(200)]
    assert play(entries) == near((n / 10 for n in range(200)), within=0.101)


@pytest.mark.parametrize("step", [HOUR, -HOUR])
def test_one_of_two_clocks_steps_and_its_writer_goes_on_alone(play, step):
    entries = [("a", n) if n % 2 and n < 20 else ("b", n + step * (n >= 10)) for n in range(30)]
    assert play(entries) == near(range(30), within=2.001)


def test_runs_follow_each_other_however_short(play):
    assert play(alone(n % 5 / 100 for n in range(15))) == near(
        n / 100 - n // 5 / 100 for n in range(15)
    )


def test_a_real_pause_is_kept(play):
    clocks = [0, 1, 2, HOUR, HOUR + 1, HOUR + 2, 2 * HOUR, 2 * HOUR + 60, 3 * HOUR]
    assert play(zip("ababacccd", clocks, strict=True)) == near(clocks)


def test_stamps_in_seconds_are_told_from_milliseconds(play):
    assert play(zip("aaababb", range(7), strict=True), in_seconds="a") == near(range(7))


@pytest.mark.parametrize("lateness", [0.05, 1.5, 5])
def test_late_messages_add_no_time(play, lateness):
    rng = random.Random(1)
    sent = [(rng.choice("abc"), n / 50) for n in range(3000)]
    arrived = sorted(sent, key=lambda entry: entry[1] + rng.random() * lateness)
    assert play(arrived)[-1] == pytest.approx(sent[-1][1], abs=lateness)


def test_writers_that_send_in_batches_add_no_time(play):
    entries = [(w, start + n) for start in range(0, 100, 5) for w in "ab" for n in range(5)]
    assert play(entries)[-1] == pytest.approx(99, abs=5)


def test_a_backlog_plays_at_its_own_pace_and_so_does_what_follows(play):
    entries = [*alone(range(5)), *(("b", n - HOUR) for n in range(60)), *alone(range(5, 10))]
    assert play(entries) == near([*range(5), *range(4, 64), *range(63, 68)])


@pytest.mark.parametrize(
    ("clocks", "position", "elapsed", "length"),
    [
        ([0, 1, 2, 2 * YEAR], 2, 1, 2),
        ([0, 1, 2, 2 * YEAR], 4, 0, 0),
        ([2 * YEAR, *range(100), 2 * YEAR + 5], 3, 1, 99),
        ([2 * YEAR, *range(100), 2 * YEAR + 5], 102, 0, 0),
        ([0, 2 * YEAR, 1, 2 * YEAR + 2], 2, 0, 2),
        ([*range(100), *range(2 * YEAR, 2 * YEAR + 100)], 150, 49, 99),
        ([0, 7, -60], 2, 7, 7),
        ([*range(10), *range(10)], 14, 12, 18),
    ],
)
def test_the_elapsed_time_is_on_the_axis(path, clocks, position, elapsed, length):
    with create_graph(path=path) as store:
        store.append_batch(message(n, timestamp=EPOCH + c) for n, c in enumerate(clocks, 1))
    timeline = Timeline(Options(path))
    with timeline.store:
        began, time, ended = timeline.times(timeline.message(position))
    assert [time - EPOCH, time - began, ended - began] == near(
        [clocks[position - 1], elapsed, length]
    )
