"""`ulna transcribe`."""

from argparse import Namespace

from ulna._text import long_form
from ulna._text.audio import Recording, open_recording
from ulna._text.features import SAMPLE_RATE
from ulna._text.terminal import Progress, note, show, show_json
from ulna._text.whisper import Segment, Whisper


def run(options: Namespace) -> None:
    segments: list[Segment] = []
    with open_recording(options.recording) as recording, Progress("transcribing") as progress:
        if recording.is_truncated:
            note(f"{options.recording}: it is shorter than its header says, so its end may be lost")
        progress.show()
        whisper = Whisper(options.folder, options.threads, options.language, options.translate)
        for found in long_form.transcribe(whisper, recording):
            segments += found
            if not options.json:
                progress.clear()
                show("".join(f"{segment.text}\n" for segment in found))
            progress.show(_how_far(recording))

    if options.json:
        show_json(
            {
                "text": " ".join(segment.text for segment in segments),
                "language": whisper.language,
                "duration": recording.position / SAMPLE_RATE,
                "segments": [
                    {"start": s.start / SAMPLE_RATE, "end": s.end / SAMPLE_RATE, "text": s.text}
                    for s in segments
                ],
            }
        )
    elif not segments:
        note(f"{options.recording}: no speech was heard")


def _how_far(recording: Recording) -> str:
    seconds = recording.position / SAMPLE_RATE
    return f"{seconds / recording.seconds:.0%}" if recording.seconds else f"{seconds:.0f} s"
