import pytest

from lineage.monitoring.cards import Card
from lineage.monitoring.sampling import Samples
from lineage.run import Resources

GIB = 1 << 30
DAY = 86400


def curve(samples, name):
    return [(at, values[f"system.{name}"]) for at, values in samples.points if f"system.{name}" in values]


def test_a_leak_after_days_is_plotted_as_it_grows_even_below_an_early_peak():
    samples = Samples(64 * GIB)
    for now in range(0, 3 * DAY, 60):
        samples.add_host(now, (60 if now == 120 else 4) * GIB, 60)
    alarms = [samples.add_host(3 * DAY + second, (4 + second) * GIB, 1) for second in range(1, 21)]
    assert sum(alarms) >= 15
    assert curve(samples, "memory_gib")[-1][1] >= 23
    assert (samples.resources.peak_memory, samples.resources.last_memory) == (60 * GIB, 24 * GIB)


def test_memory_that_swings_with_every_epoch_adds_few_points():
    steady, swinging = Samples(None), Samples(None)
    for now in range(0, DAY, 10):
        steady.add_host(now, GIB, 10)
        swinging.add_host(now, GIB + now % 3000 * GIB // 300, 10)
    assert len(swinging.points) < 2.5 * len(steady.points) < 2000


def test_a_point_has_the_peak_memory_and_the_mean_cpu_since_the_last():
    samples = Samples(None)
    samples.add_host(1000, 4 * GIB, 0)
    for second in range(1, 12):
        samples.add_host(1000 + second, (3 if second == 4 else 1) * GIB, 12 if second == 2 else 1)
    assert samples.points[-1] == (1011, {"system.memory_gib": 3, "system.cpu_cores": 2})
    assert samples.resources.peak_cpu == 12


def test_the_pace_is_measured_between_steps_and_not_from_a_resumed_runs_start():
    samples = Samples(None)
    for now, steps in ((0.5, 5000), (1.5, 5010), (2.9, 5012), (3.9, 5012)):
        samples.count(now, steps, steps * 32)
        samples.add_host(now + 0.6, GIB, 0)
    assert [value for _, value in curve(samples, "step_seconds")] == pytest.approx([0.1, 0.7])
    assert [value for _, value in curve(samples, "rows_per_second")] == pytest.approx([320, 64 / 1.4])


def test_cards_have_curves_and_peaks_only_for_what_they_tell():
    samples = Samples(None)
    samples.add_cards(900, [Card("npu3", 0, GIB, None)])
    samples.add_cards(910, [Card("npu3", 90, 3 * GIB, None)])
    samples.add_cards(990, [Card("npu3", 50, 2 * GIB, None)])
    assert samples.points[-1] == (990, {"system.npu3.use_percent": 70, "system.npu3.memory_gib": 3})
    assert samples.resources == Resources(peak_device_use=90, peak_device_memory=3 * GIB)


def test_a_resumed_run_keeps_earlier_peaks_but_not_the_earlier_limit():
    samples = Samples(16 * GIB)
    samples.add_host(0, GIB, 0)
    samples.add_peaks_of(
        Resources(peak_memory=8 * GIB, last_memory=8 * GIB, memory_limit=8 * GIB, peak_cpu=3)
    )
    assert samples.resources == Resources(8 * GIB, GIB, 16 * GIB, 3)
