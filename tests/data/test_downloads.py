import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ppseg_repro.data import downloads
from ppseg_repro.data.downloads import Archive, Source
from ppseg_repro.errors import UserError

FILES = {"Set/photos/a.txt": b"photo", "Set/labels/a.txt": b"label"}
SOURCE = Source("Toy", ("photos", "labels"), wrappers=("Set",), by_hand="its makers.")


def as_tar(files, link=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        if link:
            member = tarfile.TarInfo(link)
            member.type, member.linkname = tarfile.SYMTYPE, "photos"
            tar.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def as_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        content = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: self.server.cut_at])

    def log_message(self, *args):
        pass


class Site(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.cut_at = {}, [], None

    def offer(self, *contents):
        archives = []
        for number, content in enumerate(contents):
            self.files[f"/{number}"] = content
            url = f"http://127.0.0.1:{self.server_port}/{number}"
            archives.append(Archive(url, hashlib.sha256(content).hexdigest()))
        return replace(SOURCE, archives=tuple(archives))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PPSEG_REPRO_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def site(root, seeded_and_offline, monkeypatch):
    monkeypatch.delenv("PPSEG_REPRO_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("pack", [as_tar, as_zip])
def test_a_missing_set_is_downloaded_once(site, root, pack, capsys):
    source = site.offer(pack(FILES))
    assert source.locate() == source.locate() == root / "Toy/Set"
    assert (root / "Toy/Set/labels/a.txt").read_bytes() == b"label"
    assert [path.name for path in root.glob("*/*")] == ["Set"]
    assert site.requests == ["/0"]
    assert "100%" in capsys.readouterr().err


def test_flat_archives_get_folders_of_their_own_in_an_empty_one(site, root):
    (root / "Toy").mkdir(parents=True)
    photos, labels = site.offer(as_tar({"a": b"1"}), as_tar({"a": b"2"})).archives
    archives = photos._replace(into="photos"), labels._replace(into="labels")
    assert (replace(SOURCE, archives=archives).locate() / "labels/a").read_bytes() == b"2"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda site: site.files.pop("/1"), "404"),
        (lambda site: site.files.update({"/1": b"<html>Sign in</html>"}), "SHA-256"),
        (lambda site: setattr(site, "cut_at", 50), "IncompleteRead"),
    ],
)
def test_a_failure_leaves_nothing_and_says_what_to_put_where(site, root, spoil, cause):
    archives = as_tar(FILES), as_zip({"Set/more.txt": b"more"})
    source = site.offer(*archives)
    spoil(site)
    with pytest.raises(UserError, match=cause) as raised:
        source.locate()
    assert f"Unpack {source.archives[1].url} into {root / 'Toy'}" in str(raised.value)
    assert not list(root.iterdir())
    site.cut_at = None
    assert (site.offer(*archives).locate() / "more.txt").is_file()


def test_a_full_disk_leaves_nothing(site, root, monkeypatch):
    def fail(source, output):
        output.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(downloads.shutil, "copyfileobj", fail)
    with pytest.raises(UserError, match="No space"):
        site.offer(as_tar(FILES)).locate()
    assert not list(root.iterdir())


def test_a_read_only_data_folder_is_noticed_before_any_request(site, root, monkeypatch):
    def refuse(path, *args, **kwargs):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(type(root), "mkdir", refuse)  # Permission bits do not stop root.
    with pytest.raises(UserError, match="(?s)Permission denied.*PPSEG_REPRO_DATA"):
        site.offer(as_tar(FILES)).locate()
    assert not site.requests


@pytest.mark.parametrize("pack", [as_tar, as_zip])
@pytest.mark.parametrize("name", ["../stray", "Set/../../stray", "..\\stray", "{root}/stray"])
def test_an_entry_outside_the_folder_is_refused(site, root, pack, name):
    with pytest.raises(UserError, match="outside"):
        site.offer(pack({**FILES, name.format(root=root): b"x"})).locate()
    assert not list(root.iterdir())


def test_links_are_not_unpacked(site):
    folder = site.offer(as_tar(FILES, link="Set/link")).locate()
    assert sorted(path.name for path in folder.iterdir()) == ["labels", "photos"]


def test_a_copy_that_another_process_finished_first_is_kept(site, root, monkeypatch):
    unpack = downloads._unpack

    def unpack_after_rival(file, folder):
        unpack(file, root / "Toy")
        (root / "Toy/rival").touch()
        unpack(file, folder)

    monkeypatch.setattr(downloads, "_unpack", unpack_after_rival)
    assert site.offer(as_tar(FILES)).locate() == root / "Toy/Set"
    assert (root / "Toy/rival").exists()


def test_nothing_is_downloaded_over_files_to_a_named_folder_or_offline(site, root, monkeypatch):
    source = site.offer(as_tar(FILES))
    with pytest.raises(UserError, match="dataset_root"):
        source.locate(root / "typo")
    with monkeypatch.context() as offline, pytest.raises(UserError, match="OFFLINE"):
        offline.setenv("PPSEG_REPRO_OFFLINE", "1")
        source.locate()
    (root / "Toy/mine").mkdir(parents=True)
    with pytest.raises(UserError, match="something else"):
        source.locate()
    assert not site.requests


def test_a_by_hand_set_says_where_to_get_it(root):
    with pytest.raises(UserError, match="(?s)Get it from its makers.*hold photos, labels"):
        SOURCE.locate()
