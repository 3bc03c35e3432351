import pytest

from ptclab import Prices, Timing
from ptclab.comparison.transcript import Transcript, Turn
from ptclab.course.workload import break_even, transcript
from ptclab.loop.trace import Usage
from ptclab.simulator.models.tokens import count


def test_each_kind_of_token_has_its_price():
    assert Prices(2, 1, 10).cost(Usage(3_000_000, 1_000_000, 500_000)) == 10
    writes = Usage(10_000, 0, 100, cache_write_tokens=9_000)
    assert Prices(5, 0.5, 30, cache_write=6.25).cost(writes) == pytest.approx(0.06425)
    assert Prices(5, 0.5, 30).cost(writes) == pytest.approx(0.06425)
    assert Prices(5, 0.5, 30, cache_write=5).cost(writes) == pytest.approx(0.053)


@pytest.mark.parametrize("bad", [-1, float("inf"), float("nan"), "2.50"])
def test_prices_and_times_must_be_amounts(bad):
    for build in (
        lambda: Prices(bad, 1, 1),
        lambda: Prices(1, 1, 1, cache_write=bad),
        lambda: Timing(bad),
    ):
        with pytest.raises(ValueError, match="finite number"):
            build()


def test_the_range_adds_longer_programs_reasoning_and_one_await_at_a_time():
    planned = Transcript(200, [Turn(25, 100, program=True), Turn(50, 20)], pauses=[8])
    figures = planned.estimate(Prices(1e6, 0, 10e6), Timing(0, 0, 100, 1), threads=8)
    for_programs, on_results = 150 + 250, 30
    assert figures["cost"] == figures["cost_low"] == 600 + 1200
    assert figures["cost_high"] == 1800 + 11 * for_programs + 10 * on_results
    assert (figures["seconds_low"], figures["seconds_high"]) == (101, 808)


@pytest.mark.parametrize("prefix", [300, 1000, 5000])
def test_a_cold_start_costs_the_difference_between_a_cold_cache_and_a_warm_one(prefix):
    turns, prices = Transcript(prefix, [Turn(40, 20, 900), Turn(0, 20)]), Prices(2, 0.2, 8)
    difference = prices.cost(turns.usage()) - prices.cost(turns.usage(warm=True))
    assert turns.cold_start_cost(prices) == pytest.approx(difference)
    assert (difference > 0) == (prefix == 5000)


def test_each_round_of_the_workload_waits_for_the_one_before():
    for rounds in (1, 3, 5):
        assert len(transcript("parallel", 8, 0, rounds).turns) == rounds + 1
        assert len(transcript("programmatic", 8, 0, rounds).pauses) == rounds


def test_prices_and_latency_do_not_run_the_simulator_again():
    cheap = break_even(20, 2, counts=[1, 16])
    runs = transcript.cache_info().misses
    dear = break_even(20, 2, Prices(5, 0.5, 30), Timing(per_tool_call=5), counts=[1, 16])
    assert transcript.cache_info().misses == runs
    assert list(dear.cost_high) == pytest.approx(list(2 * cheap.cost_high))
    assert (dear.seconds > cheap.seconds).all()
    cost = cheap.pivot(index="calls", columns="mode", values="cost")
    assert list(cost.programmatic < cost.parallel) == [False, True]


def test_sampling_a_long_text_keeps_the_count_close():
    text = " ".join(f"order {n} is in transit" for n in range(3000))
    assert count(text * 40) == pytest.approx(40 * count(text), rel=0.03)
