"""Finds a public data set on disk, downloading it if it is missing and its makers allow that."""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.downloads import fetch
from ppseg_repro.paths import data_root


class Archive(NamedTuple):
    """A tar or zip file, and the subfolder of its set that it is unpacked into."""

    url: str
    sha256: str
    into: str = "."


@dataclass(frozen=True)
class Source:
    """Where a data set comes from and how it is laid out."""

    name: str
    """The set's folder under the data root."""
    contents: tuple[str, ...]
    """Paths that a copy holds; they may be glob patterns."""
    wrappers: tuple[str, ...] = ()
    """Folders in which the original download nests the contents."""
    archives: tuple[Archive, ...] = ()
    by_hand: str = ""
    """Where to get a set that has no archives."""

    def locate(self, dataset_root: str | Path | None = None) -> Path:
        """The folder that holds `contents`. Only the default place is ever downloaded to."""
        folder = Path(dataset_root).expanduser() if dataset_root else data_root() / self.name
        if found := self._search(folder):
            return found
        if _is_taken(folder):
            raise self._missing(folder, "the folder holds something else")
        if dataset_root:
            raise self._missing(folder, "`dataset_root` names no folder, or an empty one")
        if not self.archives:
            raise self._missing(folder, "it has to be fetched by hand")
        if os.environ.get("PPSEG_REPRO_OFFLINE"):
            raise self._missing(folder, "PPSEG_REPRO_OFFLINE forbids downloading it")
        try:
            self._download(folder)
        except (OSError, UserError) as error:
            # Another process of the same run may have put its copy in place first.
            if not self._search(folder):
                raise self._missing(folder, f"downloading it failed: {error}") from error
        return self.locate(folder)

    def _search(self, folder: Path) -> Path | None:
        for candidate in (folder, *(folder / wrapper for wrapper in self.wrappers)):
            if all(any(candidate.glob(pattern)) for pattern in self.contents):
                return candidate
        return None

    def _download(self, folder: Path) -> None:
        """The folder appears whole or not at all."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(folder) as staging:
            staging.mkdir()
            for archive in self.archives:
                download = staging / ".download"
                fetch(archive.url, archive.sha256, download)
                with download.open("rb") as file:
                    _unpack(file, staging / archive.into)
                download.unlink()
            if _is_taken(folder):
                raise FileExistsError(f"{folder} was filled meanwhile")

    def _missing(self, folder: Path, cause: str) -> UserError:
        steps = [f"Unpack {url} into {folder / into}" for url, _, into in self.archives]
        lines = [
            f"{self.name} is not in {folder}: {cause}.",
            *(steps or [f"Get it from {self.by_hand}"]),
            f"{folder} should then hold {', '.join(self.contents)}.",
            "For a copy elsewhere, set PPSEG_REPRO_DATA to the folder above it, "
            "or the config's `dataset_root` to the copy.",
        ]
        return UserError("\n".join(lines))


def _is_taken(folder: Path) -> bool:
    return folder.exists() and any(folder.iterdir())


def _unpack(file: IO[bytes], folder: Path) -> None:
    """Write an archive's plain files, and nothing else, under `folder`."""
    for name, content in _plain_files(file):
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or ":" in name:
            raise UserError(f"the archive's entry {name!r} points outside its folder")
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with content, (folder / path).open("wb") as output:
            shutil.copyfileobj(content, output)


def _plain_files(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, zipped.open(entry)
        return
    file.seek(0)
    with tarfile.open(fileobj=file) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, content
