"""A model for real coding agents, on loopback. It runs the shell commands that a test lists, and then says "Done".

It streams in three formats: Anthropic's Messages, OpenAI's Responses and Google's generateContent.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = "end the turn"
OVERLOADED = "this model is having a rest"
MOST_REQUESTS = 30  # so that a loop fails its test, and does not hang it
# Each agent's tool for a shell command, and the parameter that takes the command.
_SHELL_TOOLS = {"Bash": "command", "bash": "command", "run_shell_command": "command", "exec_command": "cmd"}


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps = []  # shell commands, and DONE
        self.conversations = []  # the messages of each request that offered a shell, as JSON
        self.refuses = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def sent_back(self):
        """Each message of the hook that the model has read. An agent may quote one message twice."""
        news, seen = [], 0
        for conversation in self.conversations:
            messages = re.findall(r"Gatekeeper(?:: | could not).*?shows the whole report", conversation)
            news += messages[seen:][-1:]
            seen = len(messages)
        return news

    def next_call(self, request):
        """The tool to call and its arguments, or None to end the turn."""
        offered = json.dumps(request.get("tools", []))
        tool = next((name for name in _SHELL_TOOLS if f'"name": "{name}"' in offered), None)
        if tool is None:  # a side request, such as for the conversation's title
            return None
        self.conversations.append(json.dumps([request.get(key) for key in ("messages", "input", "contents")]))
        step = self.steps.pop(0) if self.steps else DONE
        described = {"description": "A step"} if tool == "bash" else {}
        return None if step == DONE else (tool, {_SHELL_TOOLS[tool]: step, **described})


def _messages(call, number):
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}, "tool_use"
    else:
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done"}, "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    yield "message_start", {"message": {"type": "message", **message}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def _responses(call, number):
    if call:
        item = {"type": "function_call", "call_id": f"c{number}", "name": call[0], "arguments": json.dumps(call[1])}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": f"r{number}"}}


def _generated_content(call, number):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done"}
    content = {"role": "model", "parts": [part]}
    yield "", {"responseId": f"r{number}", "candidates": [{"content": content, "finishReason": "STOP"}]}


_FORMATS = {"/messages": _messages, "/responses": _responses, ":streamGenerateContent": _generated_content}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, path = self.server, self.path.partition("?")[0]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = next((events for ending, events in _FORMATS.items() if path.endswith(ending)), None)
        if events is None or model.refuses or len(model.conversations) >= MOST_REQUESTS:
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": OVERLOADED}}
            self._send(400, "application/json", json.dumps(error))
            return
        stream = ""
        for name, data in events(model.next_call(request), len(model.conversations)):
            stream += f"event: {name}\n" if name else ""
            stream += f"data: {json.dumps({'type': name, **data} if name else data)}\n\n"
        self._send(200, "text/event-stream", stream)

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
