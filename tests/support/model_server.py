"""A model's server on loopback. It speaks both APIs, and refuses what they are known to refuse."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from projects import SOURCE, append

from gatekeeper.report import DETERMINISTIC

CHANGE = {SOURCE: append("\n\ndef split_evenly() -> int:\n    return 0\n")}
OTHERS_OFF = "".join(f"[{name}]\nenabled = false\n" for name in (*DETERMINISTIC, "human"))
KEY = "made-up/key-0123456789"
ANTHROPIC_VERSIONS = ("2023-06-01", "2026-10-21")  # the second is what its Python SDK 2.25.0 sends
APPROVE = {"verdict": "pass", "reasons": []}
REJECT = {"verdict": "fail", "reasons": []}


def objection(path, line, criterion="stub", why="it is a placeholder"):
    return {"verdict": "fail", "reasons": [{"criterion": criterion, "path": path, "line": line, "why": why}]}


def envelope(provider, text, stop=None, tokens=700):
    if provider == "anthropic":
        content = [{"type": "thinking", "thinking": "..."}, {"type": "text", "text": text}]
        return {
            "content": content,
            "stop_reason": stop or "end_turn",
            "usage": {"input_tokens": tokens, "output_tokens": 9},
        }
    choice = {"message": {"content": text}, "finish_reason": stop or "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 9}}


class ModelServer(ThreadingHTTPServer):
    """`answer` judges the question's text; `script` holds (status, body, headers) responses to give first."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.script = [], []
        self.context = 10**6  # tokens; as in Ollama, the start of a longer prompt is dropped without an error
        self.length_key = "max_completion_tokens"
        self.answer = lambda question: APPROVE if "cafe/" in question else REJECT
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def questions(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def respond(self, path, headers, body):
        self.requests.append(body)
        if self.script:
            return self.script.pop(0)
        azure = path == "/openai/deployments/m1/chat/completions?api-version=1"
        provider = "openai" if azure else {"/v1/messages": "anthropic", "/v1/chat/completions": "openai"}.get(path)
        if provider is None:
            return 404, {}, {}
        signed = (headers["api-key"], headers["Authorization"]) == (KEY, None)
        if not (signed if azure else headers["Authorization"] == f"Bearer {KEY}"):
            return 401, {"error": f"wrong key: {headers['Authorization']}"}, {}
        if "max_completion_tokens" in body and self.length_key == "max_tokens":
            return 422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]}, {}
        if refusal := _refusal(provider, headers, body, self.length_key):
            return 400, {"error": {"type": "invalid_request_error", "message": refusal}}, {}
        length = len(body.get("system", "")) + sum(len(message["content"]) for message in body["messages"])
        tokens = 700 if length < 5000 else min(length // 4, self.context)
        return 200, envelope(provider, json.dumps(self.answer(self.questions[-1])), tokens=tokens), {}


def _refusal(provider, headers, body, length_key):
    """Why the real API would answer 400, if it would."""
    if provider == "anthropic":
        if headers["anthropic-version"] not in ANTHROPIC_VERSIONS:
            return f"anthropic-version: {headers['anthropic-version']!r} is not a valid version"
        keys, roles = {"model", "max_tokens", "system", "messages", "output_config"}, {"user", "assistant"}
    else:
        keys, roles = {"model", length_key, "messages", "response_format"}, {"system", "user", "assistant"}
    if headers["content-type"] != "application/json":
        return "the body must be JSON"
    if set(body) != keys:
        return f"missing or unsupported parameters: {sorted(set(body) ^ keys)}"
    if not all(message["role"] in roles and message["content"].strip() for message in body["messages"]):
        return "a message is empty, or has an unknown role"
    if provider == "anthropic":
        return _schema_refusal(body["output_config"]["format"]["schema"])
    return _schema_refusal(body["response_format"]["json_schema"]["schema"])


def _schema_refusal(schema):
    """Both APIs take only a part of JSON Schema: closed objects with every field required, and no bounds."""
    if unknown := set(schema) - {"type", "enum", "items", "properties", "required", "additionalProperties"}:
        return f"the schema has unsupported keywords: {sorted(unknown)}"
    fields = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and schema.get("required") == list(fields)
    if schema["type"] == "object" and not closed:
        return "an object must require all of its properties, and allow no others"
    inner = [*fields.values(), *([schema["items"]] if schema["type"] == "array" else [])]
    return next(filter(None, map(_schema_refusal, inner)), None)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, reply, headers = self.server.respond(self.path, self.headers, body)
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"content-length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
