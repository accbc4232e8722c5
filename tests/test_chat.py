"""The space `llm`: against a scripted server, and against a real one with a small chat model."""

import json
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tiny
from processes import served
from workspace import invoke, invoke_json

from sweep.checkpoint import fetch_checkpoint
from trainables.chat import Chat

KEY = "sk-not-a-real-key-1234"
NAN = [np.nan] * 2


class Scripted(BaseHTTPRequestHandler):
    """Answers by a text's cue, but only once it has been shown examples, and never for `superb`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(messages := request["messages"])
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return self.answer(401, {"error": {"message": f"Wrong key: {self.headers['Authorization']}"}})
        lines = [
            f"{number}: {'hard to say' if 'superb' in text else 'Positive.' if is_good else 'negative'}"
            for number, text in re.findall(r"^(\d+): (.*)", messages[-1]["content"], re.MULTILINE)
            for is_good in [len(messages) > 2 and any(cue in text for cue in tiny.CUES[1])]
        ]
        return self.answer(200, {"choices": [{"message": {"content": "\n".join(["Sure!", *lines])}}]})

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as running:
        running.requests, running.url = [], f"http://127.0.0.1:{running.server_port}/v1"
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def arguments(space, url, model="scripted"):
    where = ["--data-dir", space.data, "--out", space.out, "--seeds", "13"]
    return ["run", "--space", "llm", "--endpoint", url, "--model", model, *where]


@pytest.mark.parametrize(
    ("reply", "answers"),
    [
        ("1: bad\n2: not good", ["bad", "not_good"]),
        ('Here you go:\n**2.** "Not_Good".\r\n1) BAD', ["bad", "not_good"]),
        ("1: bad\n1: not good\n2: not good\n2: not good", [None, "not_good"]),
        ("1: probably bad\n3: bad", [None, None]),
        ("1: bad, not good\n2:", [None, None]),
        ("bad\nnot good", [None, None]),
    ],
)
def test_an_answer_is_never_guessed(reply, answers):
    chat = Chat("", "", "", ("bad", "not_good"), multilabel=False, key="")
    assert [
        None if np.isnan(row[0]) else chat.labels[row.argmax()] for row in chat.parse(reply, 2)
    ] == answers


def test_answers_with_several_labels():
    logits = Chat("", "", "", ("joy", "fear"), multilabel=True, key="").parse(
        "1: Fear, joy\n2: none\n3: joy, awe", 3
    )
    assert np.sign(logits) == pytest.approx(np.array([[1, 1], [-1, -1], NAN]), nan_ok=True)


def test_a_sweep_asks_ten_at_a_time_counts_what_it_cannot_parse_and_stores_no_key(shared_ray, space, server):
    summary = invoke_json(*arguments(space, server.url))
    unanswerable = ["superb" in text for text in space.test_rows.texts]
    assert [row["prediction"] is None for row in space.table("predictions")] == unanswerable
    assert (summary["unparsed"], summary["export"]) == (sum(unanswerable), None)
    assert summary["test"]["accuracy"]["mean"] == 1 - np.mean(unanswerable) < 1
    assert summary["seeds"][0]["config"]["demonstrations"]
    assert max(len(messages[-1]["content"].splitlines()) for messages in server.requests) == 10
    examples = {message["content"] for messages in server.requests for message in messages[1:-1]}
    assert not any(f'"{text}"' in example for example in examples for text in space.test_rows.texts)
    assert "hard to say" in (space.out / "report.html").read_text()

    asked = len(server.requests)
    assert f"{sum(unanswerable)} answers could not be parsed" in invoke(*arguments(space, server.url)).stdout
    assert len(server.requests) == asked
    assert not any(KEY.encode() in path.read_bytes() for path in space.path.rglob("*") if path.is_file())


def test_mistakes_show_before_anything_runs_and_quote_no_secret(space, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-wrong-secret")
    for options, message in [
        (arguments(space, server.url), "Wrong key: Bearer <key>"),
        (arguments(space, server.url.replace("//", "//me:secret@")), "plain address"),
        (["run", "--space", "llm", "--model", "scripted"], "needs --endpoint"),
        (["run", "--space", "dart", "--endpoint", server.url], "for the space llm"),
        ([*arguments(space, server.url), "--quick"], "is not trained"),
    ]:
        result = invoke(*options)
        assert (result.exit_code, message in result.stderr, "secret" in result.output) == (2, True, False)
    assert not space.out.exists()


@pytest.mark.slow
def test_a_real_server_with_a_small_chat_model(shared_ray, space):
    model = str(fetch_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct").folder)
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model]
    with served(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}) as port:
        summary = invoke_json(*arguments(space, f"http://127.0.0.1:{port}/v1", model), "--test-rows", "20")
    rows = space.table("predictions")
    assert (summary["trials"]["trained"], summary["trials"]["failed"], len(rows)) == (2, 0, 20)
    assert summary["unparsed"] == sum(row["prediction"] is None for row in rows) < 20
    assert summary["test"]["accuracy"]["mean"] == np.mean([row["prediction"] == row["label"] for row in rows])
