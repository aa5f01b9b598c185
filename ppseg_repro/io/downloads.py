"""The one way that a file is fetched from an address."""

from pathlib import Path
from urllib.parse import urlsplit

from ppseg_repro.errors import UserError

TIMEOUT_SECONDS = 30


def fetch(url: str, sha256: str | None, path: Path) -> None:
    """Download to `path`, whole and checked, or not at all."""
    import pooch  # Slow to import.

    address = urlsplit(url)
    if not (sha256 or address.scheme == "https" or address.hostname in ("127.0.0.1", "localhost")):
        raise UserError(f"{url} could be altered on its way. Use https, or end it in #sha256=….")
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS)
    try:
        pooch.core.stream_download(url, path, sha256 and f"sha256:{sha256}", downloader)
    except ValueError as error:
        raise UserError(f"{url} does not have the SHA-256 {sha256}") from error
