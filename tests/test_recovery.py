"""Faults in the ledger and in MLflow, and what a change makes a sweep train again."""

import http.server
import os
import select
import socket
import socketserver
import sys
import threading
from dataclasses import replace

import pytest
import tiny
from processes import served
from recovery import ALL_RUNS, arguments, assert_recovered, ledger
from workspace import counts, invoke, invoke_json, write_tsv

from sweep.mirror import Mirror
from sweep.recorder import Recorder

pytestmark = pytest.mark.usefixtures("shared_ray")
SECRET = "s3cr%40t-Word"


@pytest.fixture
def after_record(monkeypatch):
    """Runs an action once so many runs have been recorded."""

    def arrange(count, action):
        store, stored = Recorder._store, []

        def storing(self, record):
            stored.append(store(self, record))
            if len(stored) == count:
                action()
            return record

        monkeypatch.setattr(Recorder, "_store", storing)

    return arrange


def test_a_half_written_entry_is_set_aside_and_trained_again(space, undisturbed):
    invoke_json(*arguments(space, "--search-only"))
    recorded = ledger(space)
    key, content = recorded.popitem()
    (space.out / f"ledger/{key}.json").write_bytes(content[: len(content) // 2])
    (space.out / f"ledger/.{key}.json.partial").write_bytes(content[:10])
    assert_recovered(space, invoke_json(*arguments(space)), undisturbed, recorded)
    assert (space.out / f"ledger/{key}.damaged").read_bytes() == content[: len(content) // 2]


@pytest.mark.slow
def test_an_optuna_sweep_resumes_to_exactly_its_trials(space, after_record):
    def interrupt():
        raise SystemExit(130)

    options, grid = (
        ("--search", "optuna", "--trials", "10"),
        {"lr": "1e-4,1e-3,1e-2", "batch_size": "2,4,8,16"},
    )
    after_record(17, interrupt)  # within the rounds that depend on earlier results
    assert invoke(*space.arguments(*options, **grid)).exit_code == 130
    resumed = space.run(*options, **grid)
    assert counts(resumed) == (20, 3, 17, 0)
    assert len(space.children(resumed, "tags.stage = 'search'")) == 20

    space.out = space.path / "at one go"
    assert space.run(*options, **grid)["records"] == resumed["records"]


class Relay(socketserver.ThreadingTCPServer):
    """Stands before a server, and drops every connection while it is down."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.up = ("127.0.0.1", port), True

    def finish_request(self, request, client_address):
        with socket.create_connection(self.target) as server:
            while True:
                [source, *_], _, _ = select.select([request, server], [], [])
                if not (data := source.recv(1 << 16)) or not self.up:
                    return
                (server if source is request else request).sendall(data)


def test_mlflow_goes_down_and_comes_back(space, undisturbed, after_record, monkeypatch):
    server = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--backend-store-uri"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with served([*server, space.mlflow.tracking_uri], env=environment) as port, Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        where = f"127.0.0.1:{relay.server_address[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ada:{SECRET}@{where}")

        after_record(3, lambda: setattr(relay, "up", False))
        down = invoke(*arguments(space, "--search-only"))
        assert (down.exit_code, "the sweep goes on" in down.stderr) == (0, True)
        assert "MLflow:  behind" in down.stdout

        recorded = ledger(space)
        after_record(1, lambda: setattr(relay, "up", True))
        summary = invoke_json(*arguments(space))
        relay.shutdown()
    assert_recovered(space, summary, undisturbed, recorded)
    assert summary["mlflow"]["link"].startswith(f"http://{where}/#/")

    files = [path.read_bytes() for path in space.path.rglob("*") if path.is_file()]
    for content in [*files, down.output.encode()]:
        assert b"s3cr" not in content


def test_a_mirror_that_is_closed_while_it_connects_writes_nothing():
    connecting, answered, written = threading.Event(), threading.Event(), threading.Event()
    mirror = Mirror(lambda: (connecting.set(), answered.wait()), print, threading.Lock())
    mirror.add(written.set)
    assert connecting.wait(10)
    mirror.close()
    answered.set()
    assert not written.wait(0.5)


def test_a_server_that_refuses_the_credentials_is_an_error_that_does_not_quote_them(space, monkeypatch):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ada:{SECRET}@127.0.0.1:{server.server_port}")
        result = invoke(*arguments(space))
        server.shutdown()
    assert (result.exit_code, "401" in result.stderr, "s3cr" in result.output) == (2, True, False)
    assert not space.out.exists()


def test_a_change_invalidates_exactly_the_runs_that_it_affects(space, tmp_path):
    def reusable(**settings):
        return counts(space.run("--dry-run", **settings))[2]

    space.model = tiny.save_model(tmp_path / "model")
    space.run("--search-only")
    assert (reusable(), reusable(lr="1e-4,2e-2"), reusable(max_steps=10)) == (4, 2, 0)

    rows, path = tiny.rows(32, 21), space.data / "k-shot/SST-2/16-21/train.tsv"
    write_tsv(path, replace(rows, texts=(*rows.texts[:-1], "so fun")))
    assert (reusable(), counts(space.run("--dry-run", "--seeds", "13"))[2]) == (2, 2)
    write_tsv(path, rows)

    changed = tiny.model()
    changed.lm_head.dense.weight.data[0, 0] += 1e-3
    changed.save_pretrained(space.model)
    assert counts(space.run("--search-only")) == (4, 4, 0, 0)
    tiny.save_model(space.model)  # the first weights again, in newer files
    assert counts(space.run("--search-only")) == (4, 0, 4, 0)
    assert len(ledger(space)) == ALL_RUNS
