"""Where weights come from: shipped files, runs, the table of pretrained ones, and addresses."""

import tarfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ppseg_repro.errors import UserError, explained
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.downloads import fetch
from ppseg_repro.io.samples import file_digest
from ppseg_repro.log import log
from ppseg_repro.paths import WEIGHTS, cache_path, pretrained_folder
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.files import read_state


class Unreachable(UserError):
    """Pretrained weights that are not here and cannot be fetched."""


class HubFile(NamedTuple):
    """A file on the Hugging Face hub, at a fixed revision."""

    repository: str
    revision: str
    file: str
    sha256: str


PRETRAINED = {
    "vgg16_imagenet": HubFile(
        "timm/vgg16.tv_in1k",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "model.safetensors",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
    "dinov2_small": HubFile(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "model.safetensors",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "dinov2_base": HubFile(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "model.safetensors",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
}
"""Other people's weights that networks here start from."""


RECOMMENDED = {
    "edges": "dinov2_bsds",
    "fine_edges": "dinov2_brind",
    "saliency": "dinov2_duts",
    "vessels": "sd_unet_drive_fast",
    "tongue": "dinov2_tongue",
}
"""The shipped model that a task's name stands for."""


def shipped_names() -> list[str]:
    """The configs that come with trained weights."""
    return sorted(path.stem for path in WEIGHTS.glob("*.safetensors"))


def shipped(name: str) -> Path:
    """The weights file of one of `shipped_names`."""
    return WEIGHTS / f"{name}.safetensors"


def locate(name: str | Path) -> Path:
    """The file meant by a path, a task's or a shipped or pretrained model's name, or an address."""
    if str(name).startswith(("http://", "https://")):
        return _from_address(str(name))
    path = Path(str(name).replace("\\", "/")).expanduser()
    model = RECOMMENDED.get(str(name), str(name))
    if not holds_weights(path) and model in PRETRAINED:
        return _from_hub(PRETRAINED[model])
    if not holds_weights(path) and model in shipped_names():
        return shipped(model)
    return checkpoints.weights_in(path)


def holds_weights(path: Path) -> bool:
    """Whether this is a file or a run. Another folder, such as one of maps, hides no name."""
    return checkpoints.weights_in(path).is_file() or (path / checkpoints.CONFIG).is_file()


def checksum_of(path: Path) -> bytes:
    """A large file's SHA-256, which is computed again only if the file has changed."""
    status = path.stat()
    return _digest(path.resolve(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=8)
def _digest(path: Path, *_version: int) -> bytes:
    return file_digest(path)


def _from_hub(source: HubFile) -> Path:
    import huggingface_hub

    repository, revision, file, sha256 = source
    path = by_hand = pretrained_folder() / repository / file
    if not by_hand.is_file():
        try:
            path = Path(
                huggingface_hub.hf_hub_download(repository, file, revision=revision, token=False)
            )
        except Exception as error:  # Each version of the library raises its own client's errors.
            raise Unreachable(
                f"Could not fetch {repository} ({type(error).__name__}). Download "
                f"https://huggingface.co/{repository}/resolve/{revision}/{file} and save it as "
                f"{by_hand}, or give its path as the backbone's `pretrained`, or set HF_ENDPOINT "
                "to a mirror."
            ) from error
    if checksum_of(path).hex() != sha256:
        raise UserError(f"{path.resolve()} does not have the SHA-256 {sha256}. Delete it.")
    return path


def _from_address(address: str) -> Path:
    """PaddleSeg's own download would unpack an archive wherever its names point."""
    url, _, sha256 = address.partition("#sha256=")
    path = cache_path(address).with_suffix(".pdparams")
    if path.is_file():
        return path
    log(f"Downloading {url}.")
    advice = f"{url} could not be fetched. Download it, and give its .pdparams file's path"
    with explained(advice), atomic_path(path) as temporary:
        fetch(url, sha256 or None, temporary)
        if not sha256:
            log(f"To pin this file, end its address in #sha256={file_digest(temporary).hex()}.")
        if urlsplit(url).path.endswith((".tar", ".tar.gz", ".tgz")):
            temporary.write_bytes(_weights_member(temporary))
        try:
            read_state(temporary)  # A broken download must not be kept.
        except UserError as error:
            raise UserError(f"{url} holds no weights, or was cut short.") from error
    return path


def _weights_member(path: Path) -> bytes:
    with tarfile.open(path) as archive:
        for member in archive:
            if Path(member.name).name == checkpoints.MODEL and (
                file := archive.extractfile(member)
            ):
                return file.read()
    raise FileNotFoundError(f"it holds no {checkpoints.MODEL}")
