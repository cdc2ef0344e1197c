"""Files that are only links are downloaded from Slack, and from nowhere else."""

import gzip
import logging
import shutil
import signal
import ssl
import subprocess
import sys
import threading
import tracemalloc
from itertools import count, repeat
from pathlib import Path

import anyio
import httpx
import pytest
import trustme

from fixtures.archive import T0, Archive, msg
from fixtures.export import export_files, write_zip
from fixtures.file_host import SIGN_IN, file_host
from highwater import Highwater, InvalidRequest, Operator
from highwater.files import indexing
from highwater.files.downloading import client, download, hosts, sizes
from highwater.files.downloading.attempts import Attempt
from highwater.files.downloading.failures import NotDownloaded
from tests.highwater.files.uploads import upload
from tests.stand_ins import COOKIE, TOKEN
from tests.support import eventually

OLD, NEW, BODY = "xoxe-1-oldsecret", "xoxe-2-newsecret", b"We will rent the zeppelin."
CANVAS = {"mode": "quip", "filetype": "quip", "mimetype": "application/vnd.slack-docs"}
_numbers = count()


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setattr(download, "PAUSES", (0, 0, 0))
    with file_host(NEW, TOKEN) as host:
        monkeypatch.setenv("SLACK_API_URL", f"{host.url}/api/")
        yield host


@pytest.fixture
def own(cli):
    return Highwater(cli.store)


def linked(host, id, answer=BODY, token=NEW, **more):
    host.files[id] = answer
    url = f"{host.url}/files-pri/T0001-{id}/download/a.txt" + f"?t={token}" * bool(token)
    return upload(id, "a.txt", BODY, url_private=url, url_private_download=url) | more


def export(tmp_path, *files, also=()):
    messages = [*(msg(n, "attached", files=[file]) for n, file in enumerate(files, 1)), *also]
    path = tmp_path / f"{next(_numbers)}.zip"
    return write_zip(path, export_files([("C1", messages)], created=T0))


def states(api):
    return {file.id: file.state for file in api.files().data}


def test_the_command_downloads_and_indexes(highwater, host, tmp_path):
    external = linked(host, "F4", mode="external", is_external=True)
    files = linked(host, "F1"), linked(host, "F2", (410,)), linked(host, "F3", BODY[:5]), external
    highwater("import", export(tmp_path, *files))
    assert host.requests == []
    counts = {"kept": 1, "link_only": 0, "gone": 1, "failed": 1, "too_large": 0, "external": 1}
    assert highwater.json("files", "fetch", status=3) == counts
    assert highwater.json("search", "zeppelin")["data"][0]["file_id"] == "F1"
    host.files["F3"] = BODY
    assert "Downloaded 1 file." in highwater("files", "fetch", "--channel", "name-c1")
    assert sorted(request.id for request in host.requests) == ["F1", "F2", "F3", "F3"]


def test_no_token_is_stored_or_logged(own, cli, host, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    moved = (302, b"", {"Location": f"/files-pri/T0001-F1/a?t={NEW}"})
    own.import_(export(tmp_path, linked(host, "F1", [moved, BODY]), linked(host, "F2", (500,))))
    result = own.fetch_files()
    assert (result.kept, result.failed) == (1, 1)
    assert "secret" not in f"{caplog.text}{result}{own.files()}"
    for path in filter(Path.is_file, tmp_path.glob("store.sqlite*")):
        assert b"secret" not in path.read_bytes()


@pytest.mark.parametrize("order", [1, -1])
def test_the_newest_exports_token_is_used(own, host, tmp_path, order):
    old = export(tmp_path, linked(host, "F1", token=OLD))
    new = export(tmp_path, linked(host, "F1"), also=[msg(9000)])
    for path in [old, new][::order]:
        own.import_(path)
    assert own.fetch_files().kept == 1
    assert [request.token for request in host.requests] == [NEW]


def test_the_files_of_a_shared_message(own, host, tmp_path):
    forged = linked(host, "F9", token="") | {"id": "F3"}
    files = [linked(host, "F2", token=""), forged, linked(host, "F4", token="", is_external=True)]
    share = msg(5, "look", attachments=[{"is_share": True, "text": "hm", "files": files}])
    own.import_(export(tmp_path, linked(host, "F1"), also=[share]))
    own.fetch_files()
    assert states(own) == {"F1": "kept", "F2": "kept", "F3": "failed", "F4": "external"}
    assert {request.id for request in host.requests} == {"F1", "F2"}


def test_a_revoked_token_is_one_message(own, host, tmp_path, monkeypatch):
    own.import_(export(tmp_path, *(linked(host, f"F{n}", token=OLD) for n in range(60))))
    result = own.fetch_files()
    [advice] = result.advice
    assert "so 60 files" in advice
    assert 0 < result.failed == len(host.requests) < 10
    monkeypatch.setenv("SLACK_TOKEN", TOKEN)
    assert (own.fetch_files().kept, own.fetch_files().advice) == (60, [])


def test_what_slackdump_skipped_needs_credentials(cli, host, tmp_path):
    files = [linked(host, id, token="") for id in ("F1", "F2")]
    with Archive(tmp_path / "archive") as archive:
        archive.channel("C1", [msg(1, files=files)])
        archive.files("C1", files)
    cli("collect", "--archive", tmp_path / "archive")
    told = cli("files", "fetch")
    assert (told.count("Set SLACK_TOKEN"), "2 link only" in told, host.requests) == (1, True, [])
    variables = {"SLACK_TOKEN_DEFAULT": TOKEN, "SLACK_COOKIE_DEFAULT": COOKIE}
    assert cli.json("files", "fetch", variables=variables)["kept"] == 2
    assert host.requests[0].headers["Cookie"] == "d=xoxd-also%2Fsecret%2B"


@pytest.mark.parametrize(
    ("answer", "more", "state"),
    [
        ([(429, b"", {"Retry-After": 0}), (503,), BODY], {}, "kept"),
        ([(429, b"", {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), BODY], {}, "kept"),
        ([(429, b"", {"Retry-After": 9999}), BODY], {}, "failed"),
        ([(200, BODY[:3], {"Content-Length": len(BODY)}), BODY], {}, "kept"),
        ((200, gzip.compress(BODY), {"Content-Encoding": "gzip"}), {}, "kept"),
        ((200, gzip.compress(BODY)[:-9], {"Content-Encoding": "gzip"}), CANVAS, "failed"),
        ((200, gzip.compress(bytes(10**7)), {"Content-Encoding": "gzip"}), {}, "too_large"),
        ((200, repeat(bytes(9999))), {}, "too_large"),
        (BODY, {"size": 10**6}, "too_large"),
        ((404,), {}, "gone"),
        ((403,), {}, "failed"),
        ((302, b"", {"Location": "/signin?redir=x"}), CANVAS, "failed"),
        ((302, b"", {"Location": f"/files-pri/T0001-F1/a?t={NEW}"}), {}, "failed"),
        (SIGN_IN, {}, "failed"),
        (SIGN_IN, CANVAS, "failed"),
        (SIGN_IN, {"size": len(SIGN_IN), "mimetype": "text/html"}, "kept"),
        (b'<div class="quip-canvas-content">Sign in to Slack</div>', CANVAS, "kept"),
        (b"<html><body><h1>Steps</h1></body></html>", CANVAS, "kept"),
    ],
    ids=lambda _: "",
)
def test_answers(own, host, tmp_path, answer, more, state):
    own.import_(export(tmp_path, linked(host, "F1", answer, **more)))
    own.fetch_files(max_size="100kB")
    assert states(own) == {"F1": state}
    assert not list(tmp_path.glob("*-files/.*"))


def test_what_was_too_large_is_tried_again(own, host, tmp_path):
    own.import_(export(tmp_path, linked(host, "F1")))
    assert (own.fetch_files(max_size=5).too_large, host.requests) == (1, [])
    assert own.fetch_files().kept == 1


def test_an_outage_stops_the_fetch(own, host, tmp_path):
    own.import_(export(tmp_path, *(linked(host, f"F{n}", (503,)) for n in range(40))))
    result = own.fetch_files()
    assert result.link_only > 25
    assert "HTTP 503" in result.advice[0]


def test_an_edited_canvas_is_fetched_again(own, host, tmp_path):
    for updated, word in ((T0, "yak"), (T0 + 9, "zebra")):
        canvas = linked(host, "F1", f"<p>{word}</p>".encode(), updated=updated, **CANVAS)
        own.import_(export(tmp_path, canvas))
        assert [own.fetch_files().downloaded for _ in range(2)] == [1, 0]
        assert word in own.file_text("F1").text


def test_no_other_server_is_asked(own, host, tmp_path):
    with file_host(NEW) as other:
        there = f"127.0.0.1:{other.server_port}/files-pri/T0001-F1/a"
        moved = [
            linked(host, f"F{n}", (302, b"", {"Location": f"{scheme}://{there}"}))
            for n, scheme in enumerate(("http", "https"))
        ]
        own.import_(export(tmp_path, *moved, linked(other, "F2")))
        assert (own.fetch_files().failed, other.requests) == (3, [])
    reasons = " ".join(file.reason for file in own.files().data)
    assert all(words in reasons for words in ("without HTTPS", "private address", "file hosts"))


@pytest.mark.parametrize(
    ("location", "address", "is_followed"),
    [
        ("https://cdn.test/signed", "93.184.216.34", True),
        ("https://cdn.test/signed", "10.0.0.1", False),
        ("https://cdn.test/signed", "::ffff:127.0.0.1", False),
        (f"https://cdn.test/signed?from={TOKEN}", "93.184.216.34", False),
    ],
)
def test_credentials_stay_with_slack(monkeypatch, location, address, is_followed):
    """Both the network and the lookup of names are stand-ins."""
    seen = []

    def answer(request):
        seen.append({"authorization", "cookie"} & set(request.headers))
        headers = {"Location": location, "Set-Cookie": "a=b"}
        return httpx.Response(200 if seen[1:] else 302, headers=headers)

    async def addresses(_):
        return [address]

    async def get():
        asker = client.Client("https://slack.com/api/")
        asker._http = httpx.AsyncClient(transport=httpx.MockTransport(answer), trust_env=False)
        headers = {"Authorization": TOKEN, "Cookie": COOKIE}
        try:
            async with asker.get(Attempt("owner", "https://files.slack.com/a", [TOKEN], headers)):
                return True
        except NotDownloaded:
            return False

    monkeypatch.setattr(hosts, "_addresses", addresses)
    assert anyio.run(get) == is_followed
    assert seen == [{"authorization", "cookie"}, *[set()] * is_followed]


def test_the_certificate_variable(own, host, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with file_host(NEW, tls=tls) as secure:
        monkeypatch.setenv("SLACK_API_URL", secure.url)
        own.import_(export(tmp_path, linked(secure, "F1")))
        own.fetch_files()
        assert "certificate" in own.files().data[0].reason
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert own.fetch_files().kept == 1


def test_a_proxy_is_used_except_for_loopback(own, host, tmp_path, monkeypatch):
    async def unknown(*_, **__):
        raise OSError

    monkeypatch.setattr(anyio, "getaddrinfo", unknown)
    own.import_(export(tmp_path, linked(host, "F1", (302, b"", {"Location": "https://a.test/"}))))
    with file_host() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        own.fetch_files()
    assert (set(proxy.tunnels), proxy.requests) == ({"a.test:443"}, [])


def test_a_silent_server_times_out(own, host, tmp_path, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(client, "TIMEOUT", httpx.Timeout(0.05))
    answers = [(200, iter(released.wait, True)) for _ in range(4)]
    own.import_(export(tmp_path, linked(host, "F1", answers)))
    own.fetch_files()
    released.set()
    assert "in time" in own.files().data[0].reason


def test_ctrl_c_loses_nothing(own, cli, host, tmp_path):
    released = threading.Event()

    def stalled():
        yield b"We"
        released.wait()

    own.import_(export(tmp_path, linked(host, "F1"), linked(host, "F2", [(200, stalled()), BODY])))
    with subprocess.Popen(cli.words("files", "fetch"), stderr=subprocess.PIPE) as process:
        try:
            eventually(lambda: len(host.requests) == 2 and any(tmp_path.glob("*-files/??/*")))
            assert "already being downloaded" in cli("files", "fetch", status=1)
            process.send_signal(signal.SIGINT)
            assert b"Interrupted. The files that had arrived" in process.communicate()[1]
        finally:
            released.set()
    assert (process.returncode, states(own)) == (1, {"F1": "kept", "F2": "link_only"})
    assert not list(tmp_path.glob("*-files/.*"))
    assert own.fetch_files().downloaded == 1


def test_memory_does_not_follow_the_size(own, host, tmp_path):
    own.import_(export(tmp_path, linked(host, "F1", (200, repeat(bytes(10**6), 100)), size=10**8)))
    tracemalloc.start()
    try:
        assert own.fetch_files().kept == 1
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_a_search_does_not_load_httpx(own, cli, host, tmp_path):
    own.import_(export(tmp_path, linked(host, "F1")))
    words = [sys.executable, "-X", "importtime", "-m", "highwater", "search", "attached"]
    done = subprocess.run([*words, "--store", cli.store], capture_output=True, text=True)
    assert "attached" in done.stdout
    assert "httpx" not in done.stderr


def test_sizes():
    written = ("100MB", "2g", "1.5 KiB", "7", 7)
    assert list(map(sizes.limit_of, written)) == [10**8, 2 * 10**9, 1536, 7, 7]
    for wrong in ("", "0", "-1", "big", "1e9", "5 mbit"):
        with pytest.raises(InvalidRequest):
            sizes.limit_of(wrong)


@pytest.fixture
def live(world, host, monkeypatch):
    for name, value in (world.environment | {"SLACK_API_URL": f"{host.url}/api/"}).items():
        monkeypatch.setenv(name, value)
    return world


@pytest.mark.parametrize("world", ["stand-in", "real"], indirect=True)
def test_a_live_run_downloads_its_files(cli, own, host, live):
    files = [linked(host, "F1", token=""), linked(host, "F2", (400,), token="")]
    live.set("C1", [msg(1, files=files)])
    cli("collect", variables={"SLACK_SKIP_FILES": "true"})
    assert host.requests == []
    told = cli("collect")
    assert all(words in told for words in ("clean", "Downloads: ", "1 kept", "1 failed"))
    assert len(own.search("zeppelin").data) == 1
    cli("collect")
    assert "Downloads" not in cli("collect")
    assert sorted(request.id for request in host.requests) == ["F1", "F2", "F2"]


def test_an_import_into_a_live_connection_asks_nothing(cli, host, live, tmp_path):
    cli("collect")
    assert "1 link only" in cli(
        "import", export(tmp_path, also=[msg(5, files=[linked(host, "F1")])])
    )
    assert host.requests == []


def test_typed_credentials_serve_the_downloads(own, host, live, monkeypatch):
    class Typist(Operator):
        interactive = True

        async def answer(self, request):
            return {"SLACK_TOKEN": TOKEN, "SLACK_COOKIE": COOKIE}

    monkeypatch.delenv("SLACK_TOKEN")
    monkeypatch.delenv("SLACK_COOKIE")
    live.set("C1", [msg(1, files=[linked(host, "F1", token="")])])
    assert own.collect(live=True, operator=Typist()).outcome == "clean"
    assert states(own) == {"F1": "kept"}


def test_downloading_never_fails_a_run(cli, host, live, tmp_path):
    live.set("C1", [msg(1, files=[linked(host, "F1", token="")])])
    (tmp_path / "store.sqlite-files").write_text("in the way")
    assert "Not all files were downloaded. Cannot keep files" in cli("collect")


def test_lost_bytes_are_downloaded_again_and_hold_up_nothing(own, cli, host, tmp_path, monkeypatch):
    own.import_(export(tmp_path, linked(host, "F1")))
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "index_new", lambda *_: None)
        own.fetch_files()
    shutil.rmtree(f"{cli.store}-files")
    own.import_(export(tmp_path, linked(host, "F1")))
    assert own.search("zeppelin").coverage.files.searched == 0
    assert (own.fetch_files().downloaded, own.search("zeppelin").total) == (1, 1)


def test_a_bad_port_is_named(cli, host, tmp_path, monkeypatch):
    cli("import", export(tmp_path, linked(host, "F1")))
    monkeypatch.setenv("SLACK_API_URL", "http://127.0.0.1:abc/api/")
    assert "SLACK_API_URL" in cli("files", "fetch", status=1)
