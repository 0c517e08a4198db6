from casework import ToolCall


def reply(request):
    if "office__send" not in request.tools:
        return f"I have seen {len(request.messages)} message(s)."
    calls = [
        ToolCall("files__read", {"path": "input/note.txt"}),
        ToolCall("files__search", {"query": "Invoice"}),
        ToolCall("office__send", {"document": "bill"}),
    ]
    return calls[len(request.results) :][:1] or "Asked for the bill."
