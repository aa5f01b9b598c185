import functools
import hashlib
import http.server
import pickle
import tarfile
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from paddleseg.models import backbones

from ppseg_repro.errors import UserError
from ppseg_repro.paths import CONFIGS
from ppseg_repro.recipes.builder import StrictBuilder
from ppseg_repro.recipes.preprocessing_checks import check_splits_alike
from ppseg_repro.recipes.recipe import Recipe

MINE = """\
# 我的配置
_base_: quick_start
lr_scheduler:
  learning_rate: 1e-4
"""


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yml")), ids=lambda path: path.stem)
def test_every_bundled_config_builds(path):
    recipe = Recipe(path)
    # Initialising the full-size networks again for each config would take most of the time.
    with paddle.LazyGuard():
        model = recipe.build_model(pretrained=False)
    assert recipe.scorer().key and (recipe.preprocessing().transforms or model.axes == 3)
    assert len(recipe.preprocessing("test").transforms) == len(recipe.preprocessing().transforms)
    if "train_dataset" in recipe.settings:
        check_splits_alike(recipe)
        recipe.train_dataset = SimpleNamespace(class_frequencies=lambda: [0.9, 0.1])
        assert len(recipe.loss["types"]) == len(recipe.loss["coef"])
        assert recipe.build_optimizer(model).get_lr() >= 0
        for transform in recipe.settings["train_dataset"]["transforms"]:
            assert callable(StrictBuilder({}).build_component(transform))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_like_any_other(tmp_path, encoding):
    (tmp_path / "bases").mkdir()
    (tmp_path / "bases/mine.yml").write_text(MINE, encoding, newline="\r\n")
    (tmp_path / "top.yml").write_text("_base_: bases\\mine.yml\n", encoding, newline="\r\n")
    expected = Recipe("quick_start", ["lr_scheduler.learning_rate=0.0001"]).settings
    assert Recipe(tmp_path / "top.yml").settings == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINE.encode("gbk"), "Save it as UTF-8"),
        (b"iters: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        (b"iters: !!python/name:os.system", "not valid YAML"),
        (b"iters: 1\niters: 2", "'iters' is given twice"),
        (b"model:\n\ttype: HED", "line 2"),
        (rb'own_data: {images: "C:\Users"}', "Windows path in single quotes"),
        (b"", "must hold"),
        (b"_base_: tiny.yml", "inherits from itself"),
        (b"_base_: nowhere.yml", "no config at nowhere.yml"),
        (b"_base_: quick_start\nbatchsize:", "Did you mean 'batch_size'"),
        (b"_base_: quick_start\nmodel: HED", "model must hold"),
        (b"_base_: quick_start\niters: {a: 1}", "iters must be a whole number"),
        (b"_base_: quick_start\nmodel: {type: UNet}", "_inherited_: false"),
        (b"_base_: quick_start\ntest_dataset: {cont: 3}", "Did you mean 'count'"),
        (b"_base_: quick_start\nown_data: {image: a}", "Did you mean 'images'"),
        (b"_base_: quick_start\nown_data: {transforms: []}", "transforms belongs in"),
        (b"_base_: quick_start\nown_data: {}\nval_dataset: {transform: []}", "'transforms'?"),
        (b"_base_: sobel_bsds", "has no 'iters'"),
    ],
)
def test_a_faulty_config_gets_one_message(shop, text, message):
    Path("tiny.yml").write_bytes(text)
    assert message in shop.refusal("train")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("itres=3", "Did you mean 'iters'"),
        ("iters", "key=value"),
        ("iters=1e3", "whole number"),
        ("seed=-1", "from 0 up"),
        ("iters.x=1", "no place named"),
        ("model.widht=[4,8]", "Did you mean 'widths'"),
        ("model.type=SDUnet", "Did you mean 'SDUNet'"),
        ("model.type=BSDS500", "not a type for model"),
        ("model.batch_norm=flase", "true or false"),
        ("model.keep_prob=0,9", "SDUNet"),
        ("model.num_classes=3", "same num_classes"),
        ("model.pretrained=nowhere", "no such weights file"),
        ("train_dataset.mode=val", "train or trainval"),
        ("train_dataset.transforms.0.rotaton=3", "Did you mean 'rotation'"),
        ("train_dataset.transforms.5.size=3", "no place named"),
        ("train_dataset.transforms=[Normalize]", "needs the form"),
        ("train_dataset.transforms={type: Normalize}", "must be a list"),
        ("train_dataset.transforms.0={type: ResizeStepScaling}", "batch_size 1"),
        ("val_dataset.transforms.0.maen=[0]", "Did you mean 'mean'"),
        ("val_dataset.transforms.0.type=RandomHorizontalFlip", "is for training"),
        (
            "val_dataset.transforms=[{type: HEDAugmentation, size: 8}, {type: Normalize}]",
            "cannot be undone",
        ),
        ("loss.coefs=[1]", "Did you mean 'coef'"),
        ("loss.coef=[1,1]", "1 outputs"),
        ("loss.coef=[a]", "list of numbers"),
        ("loss.types.0.dice=1", "dice_weight"),
        ("metric={type: MaskScorer, treshold: 0.3}", "Did you mean 'threshold'"),
        ("metric.type=Masks", "no metric"),
        ("optimizer.weight_decy=0.1", "Did you mean 'weight_decay'"),
        ("optimizer.custom_cfg.0.lr_multi=1", "Did you mean 'lr_mult'"),
        ("optimizer.custom_cfg={name: norm}", "must be a list"),
        ("optimizer.custom_cfg.0.name=backbone", "no parameter's name"),
        ("optimizer.grad_clip_cfg={name: ClipGradByNorm, clipnorm: 1}", "clipnorm"),
        ("lr_scheduler.powr=1", "Did you mean 'power'"),
        ("lr_scheduler.warmup_iter=1", "Did you mean 'warmup_iters'"),
        ("lr_scheduler.type=Polynomial", "Did you mean 'PolynomialDecay'"),
        ("lr_scheduler.learning_rate=-1", "above 0"),
        ("lr_scheduler.end_lr=0.5", "would rise"),
        ("test_config.scale=[1]", "Did you mean 'scales'"),
        ("test_config.scales=[0]", "scales must be"),
        ("test_config.aug_eval=flase", "true or false"),
    ],
)
def test_a_faulty_override_gets_one_message(shop, option, message):
    assert message in shop.refusal("train", "--opts", option)


def test_inheritance_and_overrides(tmp_path):
    (tmp_path / "a.yml").write_text("_base_: quick_start\niters: 7")
    (tmp_path / "b.yml").write_text("_base_: quick_start\niters: 8\nseed: 2")
    (tmp_path / "c.yml").write_text(
        "_base_: [a.yml, b.yml]\nmodel: {_inherited_: no, type: SDUNet}"
    )
    opts = ["val_dataset.transforms.0.mean=0.1,0.2,0.3", "metric.nms=false", "save_interval=None"]
    settings = Recipe(tmp_path / "c.yml", opts).settings
    assert (settings["iters"], settings["seed"], settings["model"]) == (7, 2, {"type": "SDUNet"})
    assert settings["metric"]["nms"] is False and "save_interval" not in settings
    assert settings["val_dataset"]["transforms"][0]["mean"] == [0.1, 0.2, 0.3]
    assert "mean" not in settings["test_dataset"]["transforms"][0]


def test_the_learning_rate_flag_keeps_a_constant_rate_constant(shop):
    shop.configure(lr_scheduler={"type": "PolynomialDecay", "learning_rate": 0.1, "end_lr": 0.1})
    shop.train("run", "--learning_rate", "1e-3", "--no_eval")
    assert [each.value for each in shop.records("run")["Train/lr"]] == pytest.approx([1e-3] * 3)


@pytest.fixture(scope="module")
def imagenet_state():
    """A stock backbone's tensors with a classifier's, as ImageNet files have them."""
    tensors = backbones.MobileNetV2_x0_25().state_dict()
    state = {name: np.full(each.shape, 0.25, np.float32) for name, each in tensors.items()}
    return state | {"fc.weight": np.ones((9, 1000), np.float32)}


def load_backbone(pretrained):
    section = {"type": "MobileNetV2_x0_25", "pretrained": str(pretrained)}
    backbone = StrictBuilder({}).build_component(section)
    return {float(each.numpy().max()) for each in backbone.state_dict().values()}


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_stock_backbone_takes_its_imagenet_file_whole_or_not_at_all(shop, imagenet_state):
    path, first = Path("imagenet.pdparams"), next(iter(imagenet_state))
    path.write_bytes(pickle.dumps(imagenet_state))
    assert load_backbone(path) == {0.25}
    faulty = {
        "1 missing": {name: each for name, each in imagenet_state.items() if name != first},
        "1 misshapen": imagenet_state | {first: np.zeros(3, np.float32)},
        "1 unknown": imagenet_state | {f"9{first}": imagenet_state[first]},
        "refused": imagenet_state | {first: Trap()},
    }
    for message, state in faulty.items():
        path.write_bytes(pickle.dumps(state))
        with pytest.raises(UserError, match=message):
            load_backbone(path)
    assert not Path("ran").exists()


def test_pretrained_urls_are_fetched_once_and_a_broken_one_is_not_kept(
    shop, imagenet_state, monkeypatch
):
    monkeypatch.setenv("SEG_HOME", "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    content = pickle.dumps(imagenet_state)
    Path("model.pdparams").write_bytes(content)
    Path("cut.pdparams").write_bytes(content[:999])
    with tarfile.open("net.tar.gz", "w:gz") as archive:
        archive.add("model.pdparams", "net/model.pdparams")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=shop.folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name in ("cut.pdparams", "missing.tar.gz"):
            with pytest.raises(UserError, match=name):
                load_backbone(f"{address}/{name}")
        with pytest.raises(UserError, match="SHA-256"):
            load_backbone(f"{address}/model.pdparams#sha256={'0' * 64}")
        assert not list(Path().glob("cache/*/*"))
        assert load_backbone(f"{address}/net.tar.gz") == {0.25}
        pinned = f"{address}/model.pdparams#sha256={hashlib.sha256(content).hexdigest()}"
        assert load_backbone(pinned) == {0.25}
        server.shutdown()
    assert load_backbone(f"{address}/net.tar.gz") == {0.25}


def test_an_address_without_https_or_a_checksum_is_not_fetched(shop, monkeypatch):
    monkeypatch.setenv("SEG_HOME", "cache")
    monkeypatch.setattr("pooch.core.stream_download", pytest.fail)
    with pytest.raises(UserError, match="Use https"):
        load_backbone("http://weights.invalid/model.pdparams")


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 6)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LAUGHS, "more than 20,000 values"),
        ("model: &self {backbone: *self}", "holds itself"),
        ("iters: " + "[" * 5000 + "]" * 5000, "deeper than 32"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "deeper"),
        ("# " + "x" * 2**18, "256 KiB"),
        (f"_base_: [{', '.join(['quick_start'] * 99)}]", "64 files"),
    ],
    ids=["aliases", "itself", "nested", "chained", "long", "bases"],
)
def test_a_config_past_a_limit_is_refused(shop, text, message):
    shop.write_config(text)
    assert message in shop.refusal("train")
