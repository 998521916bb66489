"""Files at https:// and s3:// addresses. Every server here is started by the test, on loopback."""

import base64
import gc
import os
import pickle
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import dask.dataframe as dd
import fsspec
import polars as pl
import pytest
from helpers import FORMULA, close, refused

import leastwise as lw
from leastwise.cli import run

SECRET = "hunter2"
SIGNED = f"?Signature={SECRET}%2Fa%3Db&Expires=1"
MODIFIED = "Wed, 01 Jan 2025 00:00:00 GMT"


class Files(BaseHTTPRequestHandler):
    """This serves a folder, to web clients and, as far as fsspec needs, to clients of S3."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization", "")))
        url = urlsplit(self.path)
        path = self.server.folder / unquote(url.path).lstrip("/")
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if "list-type" in query:
            self.answer(200, listing(path, query.get("prefix", ""), query.get("delimiter")))
        elif path.stem.isdecimal():
            self.answer(int(path.stem), b"")
        elif path.stem == "moved":
            self.answer(302, b"", Location=f"/403.csv{SIGNED}")
        elif path.stem == "cut":
            self.answer(200, b"y,x\n1,2\n", length=1000)
        elif not path.is_file():
            self.answer(404, b"")
        elif wanted := self.headers.get("Range"):
            content = path.read_bytes()
            first, last = wanted.removeprefix("bytes=").split("-")
            start = int(first) if first else max(len(content) - int(last), 0)
            part = content[start : int(last) + 1 if first and last else None]
            span = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
            self.answer(206, part, **{"Content-Range": span})
        else:
            self.answer(200, path.read_bytes())

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, content, length=None, **headers):
        self.send_response(status)
        usual = {"Content-Length": length or len(content), "Last-Modified": MODIFIED, "ETag": '"1"'}
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def listing(bucket, prefix, delimiter):
    entries = set()
    for path in filter(Path.is_file, bucket.rglob("*")):
        key = path.relative_to(bucket).as_posix()
        if not key.startswith(prefix):
            continue
        folder, slash, _ = key.removeprefix(prefix).partition("/")
        if delimiter and slash:
            entries.add(f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
        else:
            entries.add(f"<Contents><Key>{key}</Key><Size>{path.stat().st_size}</Size></Contents>")
    count = f"<KeyCount>{len(entries)}</KeyCount>"
    return f"<ListBucketResult>{count}{''.join(sorted(entries))}</ListBucketResult>".encode()


@contextmanager
def serving(folder, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.folder, server.requests = folder, []
        server.host = f"127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch, mtcars):
    """A server of `tmp_path`, in an environment that names no other host and no real key."""
    (tmp_path / "bucket").mkdir()
    mtcars.write_csv(tmp_path / "bucket" / "cars.csv")
    mtcars.drop("").write_parquet(tmp_path / "bucket" / "cars.parquet")
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("no_proxy", "*")
    with serving(tmp_path) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.host}")
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": f"http://{server.host}"})
        yield server


def private(server, path, scheme="http"):
    return f"{scheme}://ann:{SECRET}@{server.host}/{path}{SIGNED}"


def refused_in_private(call, *words):
    """The error must have these words, and no exception chained to it may hold the secret."""
    with pytest.raises(lw.LeastwiseError) as caught:
        call()
    assert [word for word in words if word not in str(caught.value)] == [], str(caught.value)
    chain = [caught.value]
    for error in chain:
        assert SECRET not in f"{error} {error!r}"
        chain += filter(None, {error.__cause__, error.__context__})


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "zip", "parquet", "feather", "xlsx", "dta"])
def test_every_format_reads_as_its_local_file(server, mtcars, suffix):
    frame, path = mtcars.drop("").to_pandas(), server.folder / "bucket" / f"my cars.{suffix}"
    writers = {"parquet": frame.to_parquet, "feather": frame.to_feather}
    writers |= {"xlsx": frame.to_excel, "dta": frame.to_stata}
    writers.get(suffix, frame.to_csv)(path)
    for address in (private(server, f"bucket/{path.name}"), f"s3://bucket/{path.name}"):
        assert lw.read(address).equals(lw.read(path))


def test_credentials_reach_the_server_once_and_nothing_that_is_kept(server, plain, tmp_path):
    fit = lw.lm(plain.formula, private(server, "bucket/cars.csv"))
    assert str(fit.summary()) == str(plain.summary())
    fit.save(tmp_path / "model.json")
    fit.report(tmp_path / "report.html")
    password = base64.b64encode(f"ann:{SECRET}".encode()).decode()
    assert server.requests == [(f"/bucket/cars.csv{SIGNED}", f"Basic {password}")]
    kept = [(tmp_path / name).read_bytes() for name in ("model.json", "report.html")]
    kept += map(pickle.dumps, (fit, lw.scan(private(server, "bucket/cars.csv"))))
    assert not any(SECRET.encode() in each for each in kept)


@pytest.mark.parametrize("options", [{}, {"subset": "hp > 70", "weights": range(1, 33)}])
def test_a_pickle_outlives_the_download_which_is_deleted(server, mtcars, options):
    fit = lw.lm("mpg ~ wt + factor(am)", "s3://bucket/cars.csv", **options)
    pickled, (copy,) = pickle.dumps(fit), fit._inputs()
    assert copy.exists()
    del fit
    gc.collect()
    assert not copy.exists()
    expected = lw.lm("mpg ~ wt + factor(am)", mtcars, **options)
    assert str(pickle.loads(pickled).influence()) == str(expected.influence())


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("absent.csv", "no such file"),
        ("403.csv", "refused"),
        ("moved.csv", "refused"),
        ("503.csv", "503 Service Unavailable"),
        ("cut.csv", "ended before"),
        ("page.csv", "a web page"),
        ("damaged.parquet", "Cannot read"),
        ("stray.csv", "line 4 of"),
    ],
)
def test_a_failure_names_the_address_without_its_credentials(server, path, words):
    (server.folder / "page.csv").write_text("\n<!DOCTYPE html>\n<title>Sign in</title>")
    (server.folder / "damaged.parquet").write_text("PAR1 and no more")
    (server.folder / "stray.csv").write_text("y,x\n1,2\n2,5\n<3,4\n4,9\n")
    public = f"http://{server.host}/{path}"
    refused_in_private(lambda: lw.lm("y ~ x", private(server, path)), public, words)


def test_addresses_that_lead_nowhere(server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://ann:{SECRET}@127.0.0.1:{deaf.getsockname()[1]}/a.csv"
        refused_in_private(lambda: lw.read(address), "cannot be reached")
        deaf.listen()
        monkeypatch.setattr("leastwise.data.files.download.SILENCE_SECONDS", 0.1)
        refused_in_private(lambda: lw.read(address), "too long")
    refused_in_private(lambda: lw.read(private(server, "a.csv", "ftp")), "must start with https")
    refused_in_private(lambda: lw.read(f"http://127.0.0.1:{SECRET}/x@{server.host}/a.csv"), "%2F")
    refused_in_private(lambda: lw.read(Path(private(server, "a.csv"))), "no such file")
    refused_in_private(lambda: lw.read(f"s3://ann:{SECRET}@bucket/a.csv"), "AWS_ACCESS_KEY_ID")
    refused_in_private(lambda: lw.read("s3://bucket/403.csv"), "s3://bucket/403.csv", "refused")
    for absent in ("s3://bucket/absent.csv", "s3://bucket/*.dta"):
        refused_in_private(lambda absent=absent: lw.read(absent), absent, "no such file")


def test_a_public_bucket_needs_no_keys(server, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    refused(lambda: lw.read("s3://bucket/cars.csv"), "FSSPEC_S3_ANON=true")
    fsspec.config.set_conf_env(fsspec.config.conf, {"FSSPEC_S3_ANON": "true"})
    assert lw.read("s3://bucket/cars.csv").height == 32


def test_a_folder_in_a_bucket_follows_the_rules_for_folders(server, mixed):
    table = server.folder / "bucket" / "table"
    for (level,), rows in mixed.group_by("g"):
        rows.drop("g").write_parquet(table / f"g={level}" / "part.parquet", mkdir=True)
    (table / "_SUCCESS").touch()
    for address in ("s3://bucket/table", "s3://bucket/table/", "s3://bucket/table/*/*.parquet"):
        close(lw.lm(FORMULA, address).coef, lw.lm(FORMULA, mixed).coef)
    (table / "g=b" / "part.csv").write_text("y\n1\n")
    refused(lambda: lw.read("s3://bucket/table"), "The folder s3://bucket/table holds both")
    (table / "_delta_log").mkdir()
    (table / "_delta_log" / "0.json").write_text("{}")
    refused(lambda: lw.read("s3://bucket/table/*/*.parquet"), "s3://bucket/table is a Delta")


@pytest.mark.parametrize("scan", [pl.scan_parquet, dd.read_parquet])
def test_a_query_of_an_address_keeps_its_credentials_out_of_a_pickle(server, plain, scan):
    address = f"http://ann:{SECRET}@{server.host}/bucket/cars.parquet"
    fit = lw.lm(plain.formula, scan(address))
    pickled = pickle.dumps(fit)
    assert SECRET.encode() not in pickled
    (server.folder / "bucket" / "cars.parquet").unlink()
    close(pickle.loads(pickled).vcov("HC3"), plain.vcov("HC3"))
    refused_in_private(lambda: fit.vcov("HC1"), "Cannot read")


def test_a_failed_query_does_not_show_its_signature(server):
    query = pl.scan_parquet(private(server, "403.parquet"), glob=False)
    refused_in_private(lambda: lw.lm("y ~ x", query), "Cannot read")


def test_the_command_line_reads_addresses(server, plain, capsys):
    assert run(["fit", str(plain.formula), "s3://bucket/cars.csv"]) == 0
    assert capsys.readouterr().out == f"{plain.summary()}\n"
    new = private(server, "absent.csv")
    assert run(["predict", "mpg ~ wt", "s3://bucket/cars.csv", "--new", new]) == 1
    message = f"Error: Cannot download http://{server.host}/absent.csv: there is no such file.\n"
    assert capsys.readouterr().err == message
    assert run(["fit", "mpg ~ wt", new, "--scheduler", server.host]) == 1
    assert "not an address" in capsys.readouterr().err


def test_https_needs_a_certificate_that_is_trusted(tmp_path, plain):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext".split()
    making += ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(making, capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(tmp_path, tls) as server:
        address = private(server, "bucket/cars.csv", "https")
        refused_in_private(lambda: lw.read(address), "certificate")
        command = [sys.executable, "-m", "leastwise", "fit", str(plain.formula), address]
        trusting = os.environ | {"SSL_CERT_FILE": str(certificate)}
        done = subprocess.run(command, env=trusting, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{plain.summary()}\n", "")


def test_a_misplaced_address_is_not_echoed_with_its_credentials(server, capsys):
    with pytest.raises(SystemExit):
        run(["fit", "mpg ~ wt", "cars.csv", "--unknown", private(server, "cars.csv")])
    assert f"--unknown http://{server.host}/cars.csv\n" in capsys.readouterr().err
