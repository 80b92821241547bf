"""A model's chat template, which lays a conversation out as the model was taught to read it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ulna._errors import InvalidModelError
from ulna._text.files import AnyPath, read_settings, read_text

Message = dict[str, str]


class ChatTemplate:
    def __init__(self, path: AnyPath, source: str, named_tokens: Mapping[str, str]) -> None:
        self.source = source
        self._path = path
        self._variables = {"tools": None, "documents": None, **named_tokens}
        # A template is a program that comes with a download, so it runs in the sandbox.
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals["raise_exception"] = _raise_exception
        # The time stands still, or the start of a conversation would change and be read again.
        sandbox.globals["strftime_now"] = datetime.now().strftime
        try:
            self._template = sandbox.from_string(source)
        except (TemplateError, RecursionError, SyntaxError) as error:
            raise InvalidModelError(
                f"{path}: the chat template is damaged ({error}); export the model again"
            ) from None

    def render(self, messages: Sequence[Message]) -> str:
        """The messages, and then the opening of the model's reply."""
        try:
            return self._template.render(
                self._variables, messages=messages, add_generation_prompt=True
            )
        except Exception as error:
            raise InvalidModelError(
                f"{self._path}: the chat template refuses this conversation: {error}"
            ) from None


def find_template(folder: AnyPath, named_tokens: Mapping[str, str]) -> ChatTemplate | None:
    """Looks in each place that a version of transformers has kept it, the newest first."""
    for name in ("chat_template.jinja", "additional_chat_templates/default.jinja"):
        if (path := folder / name).exists():
            return ChatTemplate(path, read_text(path), named_tokens)
    for name in ("tokenizer_config.json", "chat_template.json"):
        if entry := read_settings(path := folder / name).get("chat_template"):
            return ChatTemplate(path, _default_source(entry, path), named_tokens)
    return None


def read_named_tokens(folder: AnyPath) -> dict[str, str]:
    """Such as `bos_token`, which templates use as variables."""
    settings = read_settings(folder / "special_tokens_map.json")
    settings |= read_settings(folder / "tokenizer_config.json")
    for group in ("extra_special_tokens", "model_specific_special_tokens"):
        if isinstance(settings.get(group), dict):
            settings |= settings[group]
    contents = {
        name: value.get("content") if isinstance(value, dict) else value
        for name, value in settings.items()
        if name.endswith("_token")
    }
    return {name: content for name, content in contents.items() if isinstance(content, str)}


def _default_source(entry: Any, path: AnyPath) -> str:
    if isinstance(entry, list):
        named = [each for each in entry if isinstance(each, dict)]
        entry = {str(each.get("name")): each.get("template") for each in named}
    if isinstance(entry, dict):
        entry = entry.get("default")
    if not isinstance(entry, str):
        raise InvalidModelError(
            f'{path}: no chat template is named "default"; save one as chat_template.jinja'
        )
    return entry


class _GenerationTag(Extension):
    """`{% generation %}` marks the replies for training, and changes nothing in the text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter escapes for HTML, and sorts the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)
