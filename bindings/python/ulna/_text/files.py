"""The files that lie beside a model in its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from tokenizers import CompiledTokenizer, Tokenizer

from ulna import _native
from ulna._errors import FileError, InvalidModelError
from ulna._session import Session, bundled_models, load


@dataclass(frozen=True)
class SavedPath:
    """A path within a language model's `.ulna` file."""

    file: Path
    name: str = ""

    def __truediv__(self, name: str) -> "SavedPath":
        return SavedPath(self.file, str(Path(self.name, name)))

    def __str__(self) -> str:
        return str(self.file / self.name)

    @property
    def parent(self) -> "SavedPath":
        return SavedPath(self.file, self.name.rpartition("/")[0])

    def exists(self) -> bool:
        return self.name in bundled_models(self.file) or self._text() is not None

    def read_bytes(self) -> bytes:
        return self._text() or b""

    def _text(self) -> bytes | None:
        return _native.saved_text(str(self.file), self.name)


AnyPath: TypeAlias = Path | SavedPath


def is_saved(path: Path) -> bool:
    return _native.is_saved_language_model(str(path))


def load_model(path: AnyPath, threads: int | None) -> Session:
    if isinstance(path, SavedPath):
        return load(path.file, member=path.name, threads=threads)
    return load(path, threads=threads)


def find_folder(path: Path) -> AnyPath:
    """Where the tokeniser and the settings are, given a model's folder or an ONNX file in it."""
    if is_saved(path):
        return SavedPath(path)
    folder = path if path.is_dir() else path.parent
    # Repositories on Hugging Face keep their exports in onnx/.
    if folder.resolve().name == "onnx" and not (folder / "tokenizer.json").exists():
        return folder.resolve().parent
    return folder


def read_text(path: AnyPath) -> str:
    try:
        # Given bytes, JSON's own rule tells UTF-8 from UTF-16, and drops a byte-order mark.
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}; export the model again") from None
    except UnicodeDecodeError:
        raise InvalidModelError(f"{path}: this isn't text; save it as UTF-8") from None


def read_settings(path: AnyPath) -> dict[str, Any]:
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


def read_tokenizer(folder: AnyPath) -> tuple[Tokenizer, CompiledTokenizer]:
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
