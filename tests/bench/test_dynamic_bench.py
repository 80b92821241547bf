"""The benchmark of changing shapes, on a model small enough for a test."""

from dataclasses import replace

import numpy as np

import dynamic
import dynamic_models as models
from dynamic_races import Race, relative_difference, spectral_difference

ONCE = dynamic.Settings(threads=1, rounds=1, requests=None)


def test_a_race_gives_time_memory_and_agreement():
    race = Race("GRU", models.recurrent_layer("GRU"), [models.recurrent_feed(n) for n in (3, 5)])
    time, memory, first, difference = dynamic.run_race(lambda: race, ONCE)
    assert min(time.value, memory.value, first.value) > 0
    assert difference.is_met
    assert "MISSED" in str(replace(difference, value=float("nan")))


def test_results_of_another_shape_or_sound_differ():
    tone = np.sin(np.arange(4096) / 3)
    assert relative_difference(tone[:-1], tone) == float("inf")
    assert spectral_difference(np.roll(tone, 5), tone) < 0.1
    assert spectral_difference(np.sin(np.arange(4096) / 5), tone) > 1
