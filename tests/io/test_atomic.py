import errno
import json

import numpy as np
import pytest

from ppseg_repro.io.atomic import atomic_path, write_json, write_text


def test_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "scores.json"
    write_text(path, "old")
    with pytest.raises(OSError, match="scores.json"), atomic_path(path) as temporary:
        temporary.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_folder_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "deep" / "best_model"
    for name in ("first", "second"):
        with atomic_path(path) as temporary:
            write_text(temporary / name, name)
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        write_text(temporary / "third", "third")
        raise KeyboardInterrupt
    assert sorted(path.parent.rglob("*")) == [path, path / "second"]


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a.json", {"舌": np.float32(0.5), "rest": np.array([1, np.nan])})
    assert json.loads((tmp_path / "a.json").read_bytes()) == {"舌": 0.5, "rest": [1, None]}
