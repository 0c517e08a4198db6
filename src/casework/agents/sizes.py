"""How large a request is, with no tokenizer."""

from casework.models.messages import AssistantMessage, Message, ModelRequest, ToolResult, UserMessage
from casework.models.tokens import TOKENS_PER_IMAGE
from casework.values import dumps

BYTES_PER_TOKEN = 3
"""For fitting a window. English runs at about four, and JSON and figures lower."""

_FRAMING = 60  # roles, ids and brackets around each message, call and tool
_PREAMBLE_TOKENS = 600  # what providers add to describe tool use


def message_bytes(message: Message) -> int:
    match message:
        case UserMessage(text, images):
            return _size(text) + len(images) * TOKENS_PER_IMAGE * BYTES_PER_TOKEN
        case AssistantMessage(text, calls, native):
            return _size(text + (dumps(native) if native else "")) + sum(_size(c.written) for c in calls)
        case ToolResult(text=text):
            return _size(text)


def page_bytes(text: str) -> int:
    """Counts a token for each digit. Pages fill the window in one go, and a page of figures is that dense."""
    digits = sum(map(text.count, "0123456789"))
    return len(text.encode(errors="replace")) + digits * (BYTES_PER_TOKEN - 1)


def request_bytes(request: ModelRequest) -> int:
    tools = sum(_size(spec.written) for spec in request.specs)
    return _size(request.instructions) + tools + sum(map(message_bytes, request.messages))


def most_tokens(request: ModelRequest) -> int:
    """A bound for reserving spend: no tokenizer makes more than one token of a byte."""
    form = _size(request.form.written) if request.form else 0  # it can be both shown and enforced
    return request_bytes(request) + form + _PREAMBLE_TOKENS


def _size(text: str) -> int:
    return len(text if text.isascii() else text.encode(errors="replace")) + _FRAMING
