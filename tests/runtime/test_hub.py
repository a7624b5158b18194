"""Downloads from a mock hub on loopback that responds to some requests with an error."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download

from pipeline.errors import UserError
from pipeline.extractors.text import bert
from tests.support.encoders import load_extractor, save_encoder

MODEL, COMMIT = "owner/model", "1" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        path = hub.directory / self.path.rpartition("/")[2]
        status_code = hub.get_error(hub.request_count) or (200 if path.is_file() else 404)
        hub.request_count += 1
        content = path.read_bytes() if status_code == 200 else b""
        self.send_response(status_code)
        self.send_header("Content-Length", str(len(content)))
        if status_code == 200:
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return save_encoder("text.roberta", tmp_path_factory.mktemp("model"))


@pytest.fixture
def hub(model_directory, tmp_path, monkeypatch):
    """The server. `get_error` maps a request's index to a status code; `delays` records the backoff."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directory, server.request_count, server.delays = model_directory, 0, []
        server.get_error = lambda index: None
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", server.delays.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("status_code", "is_built_in"), [(429, True), (503, True), (503, False)])
def test_first_download_retries_an_error_at_any_request(hub, tmp_path, monkeypatch, status_code, is_built_in):
    if not is_built_in:
        monkeypatch.setitem(bert.SUPPORTED_CONFIG, "model_type", "none")
    expected = load_extractor("text.roberta", MODEL)([("a b",)])
    for index in range(hub.request_count):
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / f"hub-{index}"))
        hub.request_count, hub.get_error = 0, {index: status_code}.get
        extractor = load_extractor("text.roberta", MODEL)
        assert extractor.revision == COMMIT and np.array_equal(extractor([("a b",)]), expected)


def test_resumed_download_retries_an_error(hub):
    hf_hub_download(MODEL, "config.json")
    hub.get_error = {hub.request_count: 503}.get
    assert load_extractor("text.roberta", MODEL).revision == COMMIT


def test_persistent_outage_raises_user_error(hub):
    hub.get_error = lambda index: 503
    with pytest.raises(UserError, match="try again later"):
        load_extractor("text.roberta", MODEL)


def test_cached_model_loads_without_retries_during_an_outage(hub):
    load_extractor("text.roberta", MODEL)
    hub.request_count, hub.get_error = 0, lambda index: 503
    assert load_extractor("text.roberta", MODEL).revision == COMMIT
    assert hub.request_count == 1 and not hub.delays


def test_refused_connection_is_not_retried(hub):
    load_extractor("text.roberta", MODEL)
    hub.shutdown()
    hub.server_close()
    assert load_extractor("text.roberta", MODEL).revision == COMMIT
    with pytest.raises(UserError, match="the hub is unreachable"):
        load_extractor("text.roberta", "owner/other")
    assert not hub.delays
