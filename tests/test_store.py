import base64
import functools
import http.server
import json
import pickle
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from inference_problems import normal
from scipy import stats

import hepnest
from hepnest import HepnestError, inference
from hepnest.inference.store.entries import checksum

PASSWORD = "hunter2"


@functools.cache
def run(seed=0):
    options = {"vectorized": True, "n_live": 200, "method": "nested", "seed": seed, "threads": 1}
    return hepnest.sample(lambda p: normal(p[:, 0]), {"x": stats.uniform(-5, 10)}, **options)


def assert_same(found, expected):
    assert (found.log_z, found.names) == (expected.log_z, expected.names)
    np.testing.assert_array_equal(found.points, expected.points)


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves a folder and takes PUTs, not atomically. It hangs up in a request that `server.cuts` picks."""

    def do_GET(self):
        if not self._is_admitted():
            return
        if self.path.endswith(".h5") and self.server.cuts(self):
            content = Path(self.translate_path(self.path)).read_bytes()
            self._reply(200, len(content))
            self.wfile.write(content[: len(content) // 2])
        else:
            super().do_GET()

    def do_PUT(self):
        content, path = self.rfile.read(int(self.headers["Content-Length"])), Path(self.translate_path(self.path))
        if self._is_admitted():
            is_cut = self.server.cuts(self)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content[: len(content) // 2] if is_cut else content)
            if not is_cut or self.server.hides_cuts:
                self._reply(201)

    def list_directory(self, path):
        return super().list_directory(path) if self.server.lists else self.send_error(403)

    def log_message(self, *_):
        pass

    def _is_admitted(self):
        self.server.requests.append((self.command, self.path))
        if self.headers["Authorization"] != self.server.authorization:
            self._reply(401)
        return self.headers["Authorization"] == self.server.authorization

    def _reply(self, status, length=0):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()


@pytest.fixture
def server(tmp_path):
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(cuts=lambda _: False, hides_cuts=False, lists=True, authorization=None, requests=[])
        server.url, server.folder = f"http://127.0.0.1:{server.server_port}/runs", tmp_path / "served" / "runs"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["folder", "memory", "http", "http without listings"])
def address(request, tmp_path):
    if request.param.startswith("http"):
        server = request.getfixturevalue("server")
        server.lists = request.param == "http"
        return server.url
    return tmp_path / "my [runs] é" if request.param == "folder" else f"memory://{tmp_path.name}/runs"


def test_what_is_put_comes_back_with_its_set_up(address, tmp_path):
    writer, reader = (inference.Store(address, tmp_path / name) for name in ("writer", "reader"))
    first = writer.put(run(0), "Z′ → ℓℓ", "../Run 2", setup={"cuts": ["pt > 20"], "edges": np.arange(3)})
    assert_same(reader.get("Z′ → ℓℓ", "../Run 2"), run(0))
    entry = reader.entry("Z′ → ℓℓ", "../Run 2")
    assert entry == first
    assert entry.setup == {"cuts": ["pt > 20"], "edges": [0, 1, 2]}
    assert (entry.run["priors"], entry.run["n_live"], entry.run["seed"]) == ({"x": "uniform(-5, 10)"}, 200, 0)
    writer.put(run(1), "Z′ → ℓℓ", "../Run 2")
    writer.put(run(2), "z′ → ℓℓ", "../run 2")
    assert_same(reader.get("Z′ → ℓℓ", "../Run 2"), run(1))
    assert_same(reader.get("Z′ → ℓℓ", "../Run 2", first.version), run(0))
    with pytest.raises(HepnestError, match="has no run of 'SM' on 'Run 2'"):
        reader.get("SM", "Run 2")


def test_two_writers_at_once_lose_nothing(address, tmp_path):
    both_are_ready, runs = threading.Barrier(2), [run(0), run(1)]

    def write(k):
        store, entries = inference.Store(address, tmp_path / str(k)), []
        for _ in range(4):
            both_are_ready.wait(60)
            entries.append(store.put(runs[k], "SM", "Run 2"))
        return entries

    with ThreadPoolExecutor(2) as pool:
        written = list(pool.map(write, (0, 1)))
    store = inference.Store(address, tmp_path / "cache")
    for expected, entries in zip(runs, written, strict=True):
        for entry in entries:
            assert_same(store.get("SM", "Run 2", entry.version), expected)
    assert store.entry("SM", "Run 2") in (written[0][-1], written[1][-1])


@pytest.mark.filterwarnings("ignore:.*incomplete or damaged, and is skipped")
@pytest.mark.parametrize("lists", [True, False])
@pytest.mark.parametrize(
    ("cut", "hides_cuts"), [("*.h5", False), ("*.h5", True), ("000002-*.json", False), ("latest.json", False)]
)
def test_an_interrupted_put_loses_nothing(server, tmp_path, lists, cut, hides_cuts):
    server.lists, store = lists, inference.Store(server.url, tmp_path / "cache")
    first = store.put(run(0), "SM", "Run 2")
    server.cuts = lambda request: request.command == "PUT" and Path(request.path).match(cut)
    server.hides_cuts = hides_cuts
    with pytest.raises(HepnestError, match=r"Cannot write to|did not reach"):
        store.put(run(1), "SM", "Run 2")
    assert_same(store.get("SM", "Run 2", first.version), run(0))
    assert_same(store.get("SM", "Run 2"), run(int(lists and "latest" in cut)))
    server.cuts = lambda _: False
    store.put(run(2), "SM", "Run 2")
    assert_same(store.get("SM", "Run 2"), run(2))


def test_the_cache_takes_only_whole_files_and_saves_transfers(server, tmp_path):
    store = inference.Store(server.url, tmp_path / "cache")
    store.put(run(), "SM", "Run 2")
    server.cuts = lambda _: True
    with pytest.raises(HepnestError, match="Cannot read the store"):
        store.get("SM", "Run 2")
    assert not [path for path in store.cache.iterdir() if path.is_file()]
    server.cuts, server.requests[:] = lambda _: False, []
    store.get("SM", "Run 2"), store.get("SM", "Run 2")
    assert sum(path.endswith(".h5") for _, path in server.requests) == 1
    next(store.cache.glob("*.h5")).write_bytes(b"rot")
    assert_same(store.get("SM", "Run 2"), run())
    server.shutdown(), server.server_close()
    with pytest.warns(UserWarning, match="The cache has version"):
        assert_same(store.get("SM", "Run 2"), run())


def test_a_changed_file_fails_its_checksum(server, tmp_path):
    inference.Store(server.folder).put(run(), "SM", "Run 2")
    run(1).save(next(server.folder.glob("*/*.h5")))
    for address in (server.url, server.folder):
        with pytest.raises(HepnestError, match="fails its checksum"):
            inference.Store(address, tmp_path / "cache").get("SM", "Run 2")


def test_a_file_neither_runs_code_nor_opens_others(tmp_path):
    class Code:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    def link(path):
        with h5py.File(path, "w") as file:
            file.attrs.update(hepnest_kind="run", format_version=1)
            file["findings"] = h5py.ExternalLink(tmp_path / "private.h5", "findings")

    def hollow(path):
        with h5py.File(path, "w") as file:
            file.attrs.update(hepnest_kind="run", format_version=1)
            file.create_group("findings")

    store = inference.Store(tmp_path / "runs")
    entry = store.put(run(), "SM", "Run 2")
    run().save(tmp_path / "private.h5")
    for write in (lambda path: path.write_bytes(pickle.dumps(Code())), link, hollow):
        write(path := next(tmp_path.glob("runs/*/*.h5")))
        path.with_suffix(".json").write_text(json.dumps(json.loads(entry.text) | {"sha256": checksum(path)}))
        with pytest.raises(HepnestError, match=r"not a run that hepnest saved|Cannot read the store"):
            store.get("SM", "Run 2")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("is_in_address", [True, False])
def test_passwords_reach_neither_messages_nor_files(server, tmp_path, is_in_address):
    def opened(password):
        if is_in_address:
            return inference.Store(server.url.replace("://", f"://ada:{password}@"), tmp_path / "cache")
        return inference.Store(server.url, tmp_path / "cache", headers={"Authorization": basic(password)})

    def basic(password):
        return "Basic " + base64.b64encode(f"ada:{password}".encode()).decode()

    server.authorization, store = basic(PASSWORD), opened(PASSWORD)
    texts = [repr(store), repr(store.put(run(), "SM", "Run 2")), repr(store.get("SM", "Run 2"))]
    server.authorization = basic("another")
    with pytest.warns(UserWarning, match="status 401") as warned:
        store.get("SM", "Run 2")
    for failing in (store.entries, lambda: store.put(run(), "SM", "Run 3"), lambda: store.get("SM", "Run 3")):
        with pytest.raises(HepnestError, match="status 401") as caught:
            failing()
        texts += traceback.format_exception(caught.value)
    texts += [str(warned[0].message), *(f"{p} {p.read_bytes()}" for p in tmp_path.rglob("*") if p.is_file())]
    assert not [text for text in texts if PASSWORD in text or basic(PASSWORD) in text]


def test_entries_are_listed_and_drawn(server, tmp_path):
    store, part = inference.Store(server.url, tmp_path / "cache"), inference.marginalise(run())
    for result, *names in ((run(0), "SM", "A"), (run(1), "SM", "B"), (part, "$Z", "A")):
        store.put(result, *names)
    assert [(entry.model, entry.data_set) for entry in store.entries(data_set="A")] == [("$Z", "A"), ("SM", "A")]
    assert store.get("$Z", "A")(0.5) == part(0.5)
    assert len(store.plot(tmp_path / "store.png").axes[0].texts) == 3
    with pytest.raises(HepnestError, match="SM, B"):
        store.get("SM", "b")


def test_format_1_opens():
    """It is of a unit normal, on a flat prior from −5 to 5."""
    store = inference.Store(Path(__file__).parent / "saved" / "store_v1")
    (entry,), found = store.entries(), store.get("SM", "Run 2")
    assert (entry.log_z, entry.setup) == (found.log_z, {"luminosity": 139})
    assert abs(found.log_z + np.log(10)) < 4 * found.log_z_error


def test_a_folder_keeps_its_whole_name_and_a_setup_may_hold_paths(tmp_path):
    entry = inference.Store(tmp_path / "a::b").put(run(), "model", "data", {"card": Path("card.toml")})
    assert [path.name for path in tmp_path.iterdir()] == ["a::b"]
    assert entry.setup == {"card": "card.toml"}
