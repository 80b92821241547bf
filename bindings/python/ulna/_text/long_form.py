"""A recording of any length, as windows that meet in pauses."""

import re
from collections.abc import Iterator

import numpy as np

from ulna._text.audio import Recording
from ulna._text.features import SAMPLE_RATE, WINDOW_SAMPLES, Floats
from ulna._text.whisper import Reading, Segment, Whisper

STEP = SAMPLE_RATE // 100
"""How finely loudness is measured."""
PAUSE = SAMPLE_RATE // 5
BREATH = 10 * SAMPLE_RATE
"""Few speakers go on for longer without a pause."""
SILENCE = 1e-4
"""The loudness of a few steps of a 16-bit sample. Whisper makes words up for less."""
REPEAT = re.compile(r"(.{16,})\1")
"""A few words or more, twice in a row."""
SHORT_WINDOW = 10 * SAMPLE_RATE
"""What the model makes of one this short is final."""
TIMESTAMP_ERROR = SAMPLE_RATE // 2
SEGMENT_TAIL = SAMPLE_RATE
"""A segment may go on for this long after its timestamp, which is often in whole seconds."""


def transcribe(whisper: Whisper, recording: Recording) -> Iterator[list[Segment]]:
    """The segments of each window in turn, placed from the start of the recording."""
    longest = WINDOW_SAMPLES
    while (ahead := recording.peek(longest + 1)).size:
        start = recording.position
        # Only a seam needs timestamps, and they cost a little accuracy.
        timestamps = start > 0 or ahead.size > longest
        silence = _leading_silence(ahead)
        # Whisper's first timestamp must fall within a second.
        if silence == ahead.size or (timestamps and silence > SAMPLE_RATE):
            recording.advance(silence if silence == ahead.size else silence - PAUSE)
            yield []
            continue

        window = ahead
        if ahead.size > longest:
            window = ahead[: _pause(ahead, max(longest - BREATH, longest // 4), longest)]
        reading = whisper.read(window, timestamps)
        if _is_doubtful(reading) and window.size > SHORT_WINDOW:
            longest = max(window.size * 2 // 3, SHORT_WINDOW)
            continue
        longest = min(longest * 9 // 8, WINDOW_SAMPLES)
        used = _heard(reading, window)
        recording.advance(used)
        yield [
            Segment(start + min(each.start, used), start + min(each.end, used), each.text.strip())
            for each in reading.segments
            if each.text.strip()
        ]


def _leading_silence(samples: Floats) -> int:
    (sounds,) = np.nonzero(_loudness(samples) > SILENCE)
    return int(sounds[0]) * STEP if sounds.size else samples.size


def _is_doubtful(reading: Reading) -> bool:
    """Whisper falls into loops, and loses count of real repeats. A shorter window mends both."""
    letters = re.sub(r"\W", "", "".join(segment.text for segment in reading.segments).lower())
    return reading.is_cut_short or REPEAT.search(letters) is not None


def _heard(reading: Reading, window: Floats) -> int:
    """Where the next window starts: at this one's end, unless the model left speech out."""
    last = reading.segments[-1].end if reading.segments else 0
    if not 2 * TIMESTAMP_ERROR <= last < window.size - TIMESTAMP_ERROR:
        return window.size
    loudness = _loudness(window)
    rest = loudness[(last if reading.is_open else last + SEGMENT_TAIL) // STEP :]
    speech = np.percentile(loudness[: last // STEP], 90) / 10
    if np.count_nonzero(rest > speech) * STEP < PAUSE:
        return window.size
    return _pause(window, last - TIMESTAMP_ERROR, last + TIMESTAMP_ERROR)


def _pause(samples: Floats, start: int, end: int) -> int:
    """The middle of the quietest stretch from `start` to `end`, or of the last of equals."""
    steps = PAUSE // STEP
    quiet = np.convolve(_loudness(samples[start:end]), np.ones(steps), "valid")
    return start + (quiet.size - 1 - int(quiet[::-1].argmin())) * STEP + PAUSE // 2


def _loudness(samples: Floats) -> Floats:
    """The standard deviation over each step, which a constant offset doesn't change."""
    return np.asarray(np.pad(samples, (0, -samples.size % STEP), "edge").reshape(-1, STEP).std(1))
