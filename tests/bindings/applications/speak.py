"""Says a sentence with Piper, without the noise that would make each run differ."""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
hf_hub_download("rhasspy/piper-voices", f"{name}.json")
voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", name))
steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
chunks = voice.synthesize("The quick brown fox jumps. It is a lazy dog!", steady)
np.savez(sys.argv[1], sound=np.concatenate([chunk.audio_float_array for chunk in chunks]))
