"""The files that lie beside a model in its folder."""

import json
from pathlib import Path
from typing import Any

from tokenizers import CompiledTokenizer, Tokenizer

from ulna._errors import FileError, InvalidModelError


def find_folder(path: Path) -> Path:
    """Where the tokeniser and the settings are, given a model's folder or an ONNX file in it."""
    folder = path if path.is_dir() else path.parent
    # Repositories on Hugging Face keep their exports in onnx/.
    if folder.resolve().name == "onnx" and not (folder / "tokenizer.json").exists():
        return folder.resolve().parent
    return folder


def read_text(path: Path) -> str:
    try:
        # Given bytes, JSON's own rule tells UTF-8 from UTF-16, and drops a byte-order mark.
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}; export the model again") from None
    except UnicodeDecodeError:
        raise InvalidModelError(f"{path}: this isn't text; save it as UTF-8") from None


def read_settings(path: Path) -> dict[str, Any]:
    """The entries of a JSON file that aren't null. A file that isn't there has none."""
    if not path.exists():
        return {}
    try:
        settings = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InvalidModelError(f"{path}: damaged JSON ({error}); export the model again") from None
    if not isinstance(settings, dict):
        raise InvalidModelError(f"{path}: this isn't a JSON object; export the model again")
    return {name: value for name, value in settings.items() if value is not None}


def read_tokenizer(folder: Path) -> tuple[Tokenizer, CompiledTokenizer]:
    """The folder's tokeniser, both to edit and to use."""
    path = folder / "tokenizer.json"
    remedy = "copy it there from the model's repository"
    if not path.exists():
        raise FileError(f"{folder}: there is no tokenizer.json; {remedy}")
    try:
        tokenizer = Tokenizer.from_str(read_text(path))
        # Some files keep the settings of their training, which would cut or pad a prompt.
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer, tokenizer.compile()
    except ValueError as error:
        raise InvalidModelError(f"{path}: this is no tokeniser ({error}); {remedy}") from None
