"""Token counts estimated from length, for models that report none."""

from casework.models.messages import AssistantMessage, Message, ModelRequest, ToolResult, UserMessage

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1600


def estimate_input(request: ModelRequest) -> int:
    tools = sum(_tokens(spec.written) for spec in request.specs)
    return _tokens(request.instructions) + tools + sum(map(_message, request.messages))


def estimate_output(request: ModelRequest, reply: AssistantMessage) -> int:
    # Spend was reserved for at most `max_tokens`, and an estimate is no reason to pass that.
    return min(_message(reply), request.max_tokens)


def _message(message: Message) -> int:
    match message:
        case UserMessage(text, images):
            return _tokens(text) + TOKENS_PER_IMAGE * len(images)
        case AssistantMessage(text, calls):
            return _tokens(text) + sum(_tokens(call.written) for call in calls)
        case ToolResult(text=text):
            return _tokens(text)


def _tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)
