"""The log-mel spectrogram that Whisper's encoder takes."""

from functools import cache

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

Floats = npt.NDArray[np.float32]

SAMPLE_RATE = 16000
WINDOW_SAMPLES = 30 * SAMPLE_RATE
"""What the encoder hears at once."""
FRAME_SAMPLES = 400
HOP_SAMPLES = 160
DECADES = 8
"""How far below the strongest bin the floor lies."""


def log_mel(samples: Floats, bins: int) -> Floats:
    """[bins, 3000], for at most one window of samples. Silence fills the rest."""
    padded = np.pad(samples.astype(np.float64), (0, WINDOW_SAMPLES - samples.size))
    centred = np.pad(padded, FRAME_SAMPLES // 2, "reflect")
    frames = sliding_window_view(centred, FRAME_SAMPLES)[:-1:HOP_SAMPLES]
    periodic_hann = np.hanning(FRAME_SAMPLES + 1)[:-1]
    power = np.abs(np.fft.rfft(frames * periodic_hann)) ** 2
    # A matrix product would start BLAS's threads, which then spin while the encoder runs.
    levels = np.log10(np.maximum(np.einsum("bf,tf->bt", _mel_filters(bins), power), 1e-10))
    return np.asarray(np.maximum(levels, levels.max() - DECADES) / 4 + 1, np.float32)


@cache
def _mel_filters(bins: int) -> npt.NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 15 mels, or 1 kHz."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / log_step, bins + 2)
    corners = 1000 * np.where(mels < 15, mels / 15, np.exp((mels - 15) * log_step))
    hertz = np.fft.rfftfreq(FRAME_SAMPLES, 1 / SAMPLE_RATE)
    triangles = sliding_window_view(corners, 3)
    return np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles])
