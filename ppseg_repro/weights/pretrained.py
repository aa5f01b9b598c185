"""Starting weights: what a config's `pretrained` keys name, loaded whole and with no code run."""

import hashlib
import re
import shutil
import tarfile
import tempfile
import urllib.request
from pathlib import Path
from typing import IO

from paddle import nn
from paddleseg.utils import seg_env

from ppseg_repro.errors import UserError, explained
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.log import log
from ppseg_repro.paths import WEIGHTS
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.state import assign_state, load_weights

_TIMEOUT_SECONDS = 30


def locate(name: str | Path) -> Path:
    """The weights meant by a path, the name of a shipped model, or a URL."""
    if str(name).startswith(("http://", "https://")):
        return _download(str(name))
    path = Path(str(name).replace("\\", "/")).expanduser()
    shipped = WEIGHTS / f"{path}.safetensors"
    return shipped if shipped.is_file() and not path.exists() else checkpoints.weights_in(path)


def load_backbone(backbone: nn.Layer, path: Path) -> None:
    """Fill every tensor of one of PaddleSeg's backbones, leaving out the file's classifier."""
    # More layers of a kind that the backbone has would be a deeper network, so they must match.
    kinds = {_kind(name) for name in backbone.state_dict()}
    state = {name: array for name, array in read_state(path).items() if _kind(name) in kinds}
    assign_state(backbone, state, path)


def load_to_fine_tune(model: nn.Layer, path: Path, num_classes: int) -> None:
    """Load a whole network, or say how to load one that has other classes."""
    try:
        load_weights(model, path)
    except UserError as error:
        if num_classes == 2 or "misshapen" not in str(error):
            raise
        raise UserError(
            f"{error} If they were trained for other classes, give their number as "
            "model.pretrained_classes."
        ) from None


def load_with_new_heads(model: nn.Layer, original: nn.Layer, path: Path) -> None:
    """Load `original`, the same network with other classes, and give `model` all but its heads."""
    load_weights(original, path)
    trained, tensors = original.state_dict(), model.state_dict()
    heads = [name for name, tensor in tensors.items() if tensor.shape != trained[name].shape]
    for name in tensors.keys() - heads:
        tensors[name].set_value(trained[name])
    log(f"These depend on the number of classes and start afresh: {', '.join(heads) or 'none'}.")


def _kind(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _download(url: str) -> Path:
    """PaddleSeg's own download would unpack an archive wherever its names point."""
    name = hashlib.sha256(url.encode()).hexdigest()[:16]
    path = Path(seg_env.PRETRAINED_MODEL_HOME) / f"{name}.pdparams"
    if path.is_file():
        return path
    log(f"Downloading {url}.")
    with (
        explained(f"{url} could not be fetched. Download it, and give its .pdparams file's path"),
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
        tempfile.TemporaryFile() as download,
        atomic_path(path) as temporary,
    ):
        shutil.copyfileobj(response, download)
        download.seek(0)
        is_archive = url.endswith((".tar", ".tar.gz", ".tgz"))
        temporary.write_bytes((_weights_member(download) if is_archive else download).read())
        try:
            read_state(temporary)  # A broken download must not be kept.
        except UserError as error:
            raise UserError(str(error).replace(str(temporary), url)) from None
    return path


def _weights_member(file: IO[bytes]) -> IO[bytes]:
    archive = tarfile.open(fileobj=file)  # noqa: SIM115  It lives as long as `file`.
    for member in archive:
        if Path(member.name).name == checkpoints.MODEL and (weights := archive.extractfile(member)):
            return weights
    raise FileNotFoundError(f"it holds no {checkpoints.MODEL}")
