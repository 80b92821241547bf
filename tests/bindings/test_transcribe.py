"""`ulna transcribe`: reading sound, the features, Whisper's rules, and the windows' seams."""

import json
import re
import tracemalloc

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import ulna
from language_models import FOLDER
from tiny_text import FIRST_TIMESTAMP, WHISPER, command, whisper_folder
from ulna._text import long_form
from ulna._text.audio import open_recording
from ulna._text.features import log_mel
from ulna._text.speech_model import Decoding
from ulna._text.whisper import Reading, Segment, Whisper

RATE = 16000
START, NO_TIMESTAMPS = WHISPER["startoftranscript"], WHISPER["notimestamps"]


def tone(seconds, rate=RATE, hertz=440):
    return (np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate) / 2).astype("f4")


def saved(folder, samples, rate=RATE, name="speech.wav", subtype=None):
    soundfile.write(folder / name, samples, rate, subtype)
    return folder / name


def transcript(whisper, path):
    with open_recording(path) as recording:
        return [each for found in long_form.transcribe(whisper, recording) for each in found]


def said(whisper):
    return "".join(segment.text for segment in whisper.read(tone(2), timestamps=False).segments)


@pytest.fixture(scope="module")
def french(tmp_path_factory):
    return whisper_folder(tmp_path_factory.mktemp("french"))


# From WhisperFeatureExtractor, in transformers 5.27: six bins of three frames, and the mean of the
# first hundred frames.
FEATURES = {
    80: (
        [
            [0.8407, -0.5266, -0.1073, 0.0288, 0.0804, 0.0329],
            [-0.0778, -0.0256, -0.0003, 0.8146, 0.0094, 0.0182],
            [-0.1428, -0.0365, -0.0429, 0.0304, -0.031, 1.1595],
        ],
        0.05972,
    ),
    128: (
        [
            [0.765, -0.5447, -0.1194, -0.0579, 0.0778, 0.0729],
            [-0.1535, -0.077, -0.014, 0.8983, 0.0001, 0.023],
            [-0.2186, -0.0238, -0.0562, -0.0313, -0.0138, 1.2125],
        ],
        0.03938,
    ),
}


@pytest.mark.parametrize("bins", FEATURES)
def test_the_features_are_those_of_transformers(bins):
    chirp = 0.5 * np.sin(2 * np.pi * 3900 * (np.arange(RATE) / RATE) ** 2)
    noise = 0.01 * np.random.default_rng(0).uniform(-1, 1, RATE)
    features = log_mel((chirp + noise).astype(np.float32), bins)
    frames, mean = FEATURES[bins]
    assert features.shape == (bins, 3000)
    some_bins = np.linspace(0, bins - 1, 6).astype(int)
    assert_allclose(features[some_bins][:, [0, 31, 100]].T, frames, atol=2e-4)
    assert features[:, :100].mean() == pytest.approx(mean, abs=2e-5)
    assert_allclose(features[:, -1], features.max() - 2, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 8000, 1),
        ("a.wav", "PCM_16", 16000, 2),
        ("a.wav", "PCM_24", 44100, 2),
        ("a.wav", "PCM_32", 11025, 1),
        ("a.wav", "FLOAT", 192000, 6),
        ("a.wav", "ULAW", 8000, 1),
        ("a.flac", "PCM_16", 48000, 2),
    ],
)
def test_any_recording_becomes_one_channel_at_16_khz(tmp_path, name, subtype, rate, channels):
    samples = np.zeros((int(2.5 * rate), channels))
    samples[:, -1] = tone(2.5, rate)
    # The content says what the file is, whatever its name.
    path = saved(tmp_path, samples, rate, name, subtype).rename(tmp_path / "é.raw")
    with open_recording(path) as recording:
        first = recording.peek(1000)
        recording.advance(1000)
        heard = np.concatenate([first, recording.peek(10**6)])
    assert abs(heard.size - 2.5 * RATE) <= 1
    assert_allclose(heard[500:39000] * channels, tone(2.5)[500:39000], atol=0.02)


def test_an_mp3_is_the_same_in_blocks_as_whole(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.2, 0.2, 3 * RATE)
    path = saved(tmp_path, tone(3) + noise, name="speech.mp3")
    with open_recording(path) as recording:
        assert_allclose(recording.peek(10**6), soundfile.read(path)[0], atol=1e-5)


def test_sound_above_8_khz_does_not_fold_down(tmp_path):
    with open_recording(saved(tmp_path, tone(1, 48000, 12000), 48000)) as recording:
        assert np.abs(recording.peek(RATE)[500:-500]).max() < 1e-3


@pytest.mark.parametrize(
    "options",
    [
        {"files": ["decoder_model_merged"]},
        {"files": ["decoder_model", "decoder_with_past_model"]},
        {"files": ["decoder_model"]},
        {"bins": 128},
    ],
)
def test_each_form_of_the_export_runs(tmp_path, options):
    whisper = Whisper(whisper_folder(tmp_path, **options), 1, None, False)
    assert (said(whisper), whisper.language) == ("Oui", "fr")


@pytest.mark.parametrize(
    ("settings", "language", "translate", "prompt"),
    [
        ({}, None, False, ["fr", "transcribe"]),
        ({}, "EN", True, ["en", "translate"]),
        ({"is_multilingual": False}, None, False, []),
    ],
)
def test_the_prompt(tmp_path, monkeypatch, settings, language, translate, prompt):
    steps, step = [], Decoding.step
    monkeypatch.setattr(Decoding, "step", lambda self, t: steps.append(t) or step(self, t))
    said(Whisper(whisper_folder(tmp_path, **settings), 1, language, translate))
    assert steps == [START, *(WHISPER[name] for name in prompt), NO_TIMESTAMPS, *b"Oui"]


@pytest.mark.parametrize("setting", ["suppress_tokens", "begin_suppress_tokens"])
def test_suppressed_tokens_are_never_chosen(tmp_path, setting):
    scores = [(NO_TIMESTAMPS, ord("Y"), 20), (ord("Y"), START, 99), (ord("e"), FIRST_TIMESTAMP, 99)]
    folder = whisper_folder(tmp_path, scores=scores, **{setting: [ord("O")]})
    assert said(Whisper(folder, 1, None, False)) == "Yes"


def test_timestamps_come_in_pairs_and_never_go_back(tmp_path):
    one, two, three = (FIRST_TIMESTAMP + 50 * seconds for seconds in (1, 2, 3))
    scores = [
        (WHISPER["transcribe"], two, 99),  # Too late for a first one.
        (ord("i"), two, 40),
        (two, one, 99),
        (two, two, 50),
        (two, ord("Y"), 40),
        (ord("s"), one, 99),
        (ord("s"), three, 40),
        (three, ord("!"), 99),
        (three, WHISPER["endoftext"], 30),
    ]
    whisper = Whisper(whisper_folder(tmp_path, scores=scores), 1, None, False)
    expected = [Segment(0, 2 * RATE, "Oui"), Segment(2 * RATE, 3 * RATE, "Yes")]
    assert whisper.read(tone(4), timestamps=True) == Reading(expected)


def test_a_loop_ends_and_noise_gives_no_text(tmp_path):
    looping = whisper_folder(tmp_path / "a", scores=[(ord("i"), ord("O"), 40)])
    assert Whisper(looping, 1, None, False).read(tone(1), timestamps=False).is_cut_short
    deaf = whisper_folder(tmp_path / "b", scores=[(START, WHISPER["nospeech"], 40)])
    assert said(Whisper(deaf, 1, None, False)) == ""


class ToneReader:
    """Stands for Whisper. Word n is a burst of 500 + 20n Hz, and a burst that is cut is garbled."""

    def __init__(self, stops_early=False, loops_beyond=30):
        self.stops_early, self.loops_beyond = stops_early, loops_beyond

    def read(self, samples, timestamps):
        assert samples.size <= 30 * RATE
        if samples.size > self.loops_beyond * RATE:
            return Reading([Segment(0, samples.size, "and then we went home, " * 9)])
        is_loud = np.convolve(np.abs(samples) > 0.1, np.ones(40), "same") > 0
        bursts = np.flatnonzero(np.diff(is_loud, prepend=False, append=False)).reshape(-1, 2)
        segments = []
        for start, end in bursts[: -3 if self.stops_early and len(bursts) > 9 else None]:
            word = round((np.abs(np.fft.rfft(samples[start:end], RATE)).argmax() - 500) / 20)
            # Its times are up to a fifth of a second out.
            rough = round(end / 6400) * 6400
            segments.append(Segment(start, rough, f" {word}" if end - start >= 8000 else " ?"))
        return Reading(segments)


@pytest.mark.parametrize("faults", [{}, {"stops_early": True}, {"loops_beyond": 12}])
def test_no_word_is_lost_or_repeated_at_a_seam(tmp_path, faults):
    rng = np.random.default_rng(0)
    parts = []
    for word in range(135):
        pause = 70 if word == 99 else rng.uniform(0.22, 0.4)
        parts += [tone(rng.uniform(0.55, 0.7), hertz=500 + 20 * word), np.zeros(int(pause * RATE))]
    segments = transcript(ToneReader(**faults), saved(tmp_path, np.concatenate(parts)))
    assert [segment.text for segment in segments] == [str(word) for word in range(135)]
    starts = np.cumsum([0, *map(len, parts)])[:-1:2]
    assert_allclose([segment.start for segment in segments], starts, atol=100)


def test_memory_does_not_grow_with_the_recording(tmp_path):
    path = saved(tmp_path, np.zeros(3600 * 1000, np.int16), 1000)
    tracemalloc.start()
    assert transcript(None, path) == []
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * 2**20


def test_the_command_prints_text_or_json(french, tmp_path):
    path = saved(tmp_path, tone(2, 44100), 44100)
    assert command("transcribe", french, "/dev/stdin", input=path.read_bytes()) == ("Oui\n", "")
    assert json.loads(command("transcribe", french, path, "--json", "--threads", 1)[0]) == {
        "text": "Oui",
        "language": "fr",
        "duration": 2,
        "segments": [{"start": 0, "end": 2, "text": "Oui"}],
    }


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(1), np.full(RATE, 0.25)])
def test_silence_has_no_text(french, tmp_path, samples):
    printed, remarks = command("transcribe", french, saved(tmp_path, samples))
    assert printed == ""
    assert "no speech" in remarks


def test_refusals_name_their_cause(french, tmp_path):
    path = saved(tmp_path, tone(1))
    assert "it has en, fr" in command("transcribe", french, path, "--language=xx", status=1)[1]
    assert "recording" in command("transcribe", french, status=2)[1]
    with pytest.raises(ulna.InvalidModelError, match="optimum-cli"):
        Whisper(tmp_path, 1, None, False)
    with pytest.raises(ulna.FileError, match="decoder_model_merged"):
        Whisper(whisper_folder(tmp_path / "a", files=[]), 1, None, False)
    with pytest.raises(ulna.InvalidModelError, match="different models"):
        said(Whisper(whisper_folder(tmp_path / "b", suppress_tokens=[9999]), 1, None, False))


def test_a_gguf_file_is_refused_by_name(tmp_path):
    (tmp_path / "tiny.gguf").write_bytes(b"GGUF")
    for path in (tmp_path, tmp_path / "tiny.gguf"):
        with pytest.raises(ulna.InvalidModelError, match=r"GGUF.*language\.md"):
            Whisper(path, 1, None, False)


def test_a_truncated_recording_gets_a_warning(french, tmp_path):
    path = saved(tmp_path, tone(2))
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    printed, remarks = command("transcribe", french, path)
    assert printed == "Oui\n"
    assert "shorter than its header" in remarks
    for complete in (whole, whole[:40] + b"\xff" * 4 + whole[44:]):
        path.write_bytes(complete)
        with open_recording(path) as recording:
            assert not recording.is_truncated


def test_a_bad_recording_is_named(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("no sound " * 100)
    saved(tmp_path, np.full(10, np.nan), name="nan.wav", subtype="FLOAT")
    whole = saved(tmp_path, tone(1)).read_bytes()
    (tmp_path / "unfinished.wav").write_bytes(whole[:40] + bytes(4) + whole[44:])
    for name in ("empty.wav", "text.wav", "unfinished.wav", "nan.wav", "missing.wav", ""):
        with pytest.raises(ulna.Error, match=re.escape(f"{tmp_path / name}: ")):
            transcript(None, tmp_path / name)


@pytest.fixture(scope="module")
def whisper_tiny():
    if not (folder := FOLDER / "whisper-tiny").exists():
        pytest.skip(f"there is no {folder}; run `make bench-language`")
    return Whisper(folder, None, None, False)


@pytest.mark.slow
def test_whisper_tiny_hears_speech_and_nothing_else(whisper_tiny, models):
    (segment,) = transcript(whisper_tiny, models / "inputs/speech_16k.wav")
    assert segment.text == "Send a text to Mike. I'll be home late tomorrow."
    assert whisper_tiny.language == "en"
    for name in ("silence", "noise"):
        assert transcript(whisper_tiny, models / f"inputs/{name}_1000ms.wav") == []


@pytest.mark.slow
@pytest.mark.parametrize("pause", [0, 1.5])
def test_whisper_tiny_keeps_count_over_seams(whisper_tiny, models, tmp_path, pause):
    speech, _ = soundfile.read(models / "inputs/speech_16k.wav")
    samples = np.tile(np.append(speech, np.zeros(int(pause * RATE))), 15)
    text = " ".join(segment.text for segment in transcript(whisper_tiny, saved(tmp_path, samples)))
    sentence = "send a text to mike i'll be home late tomorrow"
    assert re.findall(r"[\w']+", text.lower()) == sentence.split() * 15
