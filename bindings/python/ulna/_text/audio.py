"""A recording as one channel at Whisper's rate, read a little at a time."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ulna._errors import FileError, InvalidArgumentError
from ulna._text.features import SAMPLE_RATE, Floats

BLOCK_SAMPLES = 2**18
LONGEST_HEADER = 8192
UNKNOWN_SIZE = 0x7FFF0000
"""Programs that write a WAV file to a pipe put at least this in its header."""


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read if it can, and a seek damages an MP3's next frames."""

    def seekable(self) -> bool:
        return False


class Recording:
    def __init__(self, file: soundfile.SoundFile, path: Path) -> None:
        # A stream's header is written before its length is known.
        self.seconds: float | None = file.frames / file.samplerate if path.is_file() else None
        self.is_truncated = _is_truncated(file)
        self.position = 0
        """How many samples have been passed over."""
        self._blocks = _blocks(file, path)
        self._ahead: Floats = np.zeros(0, np.float32)

    def peek(self, count: int) -> Floats:
        """The next `count` samples, or as many as are left."""
        parts, size = [self._ahead], self._ahead.size
        while size < count and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            size += block.size
        self._ahead = np.concatenate(parts)
        return self._ahead[:count]

    def advance(self, count: int) -> None:
        """Passes over some of the samples that `peek` gave."""
        self._ahead = self._ahead[count:]
        self.position += count


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    try:
        stream = path.open("rb", buffering=0)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from None
    try:
        # Given a descriptor, libsndfile goes by the content and not the name, and can read a pipe.
        with stream, _Forward(os.dup(stream.fileno())) as file:
            if file.frames == 0 and os.fstat(stream.fileno()).st_size > LONGEST_HEADER:
                raise InvalidArgumentError(
                    f"{path}: its header says that it is empty, as when a recorder is cut off; "
                    "mend it with `ffmpeg -i FILE mended.wav`"
                )
            yield Recording(file, path)
    except soundfile.LibsndfileError as error:
        raise InvalidArgumentError(
            f"{path}: this can't be read as audio ({error.error_string.rstrip('.')}); "
            "convert it to WAV, FLAC, Ogg or MP3"
        ) from None


def _is_truncated(file: soundfile.SoundFile) -> bool:
    """libsndfile reads what there is, and says only in its log that a header promised more."""
    sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info)
    return sizes is not None and int(sizes[2]) < int(sizes[1]) < UNKNOWN_SIZE


def _blocks(file: soundfile.SoundFile, path: Path) -> Iterator[Floats]:
    resampler = soxr.ResampleStream(file.samplerate, SAMPLE_RATE, 1)
    # A block is small both before and after resampling.
    frames = min(BLOCK_SAMPLES // file.channels, file.samplerate)
    while True:
        block = file.read(frames, "float32", always_2d=True).mean(axis=1)
        if not np.isfinite(block).all():
            raise InvalidArgumentError(f"{path}: some samples aren't numbers; the file is damaged")
        is_last = block.size == 0
        yield block if file.samplerate == SAMPLE_RATE else resampler.resample_chunk(block, is_last)
        if is_last:
            return
