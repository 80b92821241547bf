"""`ulna chat` and `ulna transcribe`, which need the extra `ulna[text]`."""
