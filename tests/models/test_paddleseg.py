"""The components under PaddleSeg's own config, builder and training loop."""

import re
from pathlib import Path

import numpy as np
import paddle
import paddleseg
import pytest
from paddleseg.core import train
from paddleseg.cvlibs import Config, SegBuilder, manager

import ppseg_repro.components  # noqa: F401
from ppseg_repro.weights.state import load_weights

REGISTRIES = [each for each in vars(manager).values() if isinstance(each, manager.ComponentManager)]
CONFIG = """
batch_size: 2
iters: 4
train_dataset:
  type: GeneratedScenes
  count: 4
  size: 64
  transforms: [{type: RandomWarp, size: 32, scale: 1.3, label_interp: linear}, {type: Normalize}]
optimizer: {type: Adam}
lr_scheduler: {type: PolynomialDecay, learning_rate: 0.01}
"""
NETWORKS = {
    "HEDCBAM": """
model: {type: HEDCBAM, backbone: {type: VGG16, widths: [4, 4, 4, 4, 4]}}
loss: {types: [{type: BalancedEdgeLoss}], coef: [1, 1, 1, 1, 1, 1]}""",
    "SDUNet": """
model: {type: SDUNet, widths: [4, 4]}
loss: {types: [{type: SoftBCELoss}], coef: [1]}""",
    "NestedUNet": """
model: {type: NestedUNet, widths: [4, 4, 4]}
loss: {types: [{type: WeightedCrossEntropyLoss, weights: [1, 4]}], coef: [1, 1]}""",
}


def test_nothing_of_paddlesegs_is_overwritten():
    sources = (path.read_text("utf-8") for path in Path(paddleseg.__file__).parent.rglob("*.py"))
    pattern = re.compile(r"add_component\s+(?:class|def) (\w+)")
    theirs = {name for source in sources for name in pattern.findall(source)}
    ours = [
        name
        for registry in REGISTRIES
        for name, component in registry.components_dict.items()
        if component.__module__.startswith("ppseg_repro")
    ]
    assert {"UNet", "U2Net", "DRIVE", "DiceLoss"} <= theirs and "HEDCBAM" in ours
    assert theirs.isdisjoint(ours)
    assert len(set(ours)) == len(ours)  # The builder looks a name up in every registry.


@pytest.mark.parametrize("name", NETWORKS)
def test_trains_through_paddlesegs_own_loop(name, tmp_path):
    (tmp_path / "config.yml").write_text(CONFIG + NETWORKS[name])
    config = Config(str(tmp_path / "config.yml"))
    builder = SegBuilder(config)
    model, image = builder.model, paddle.rand([1, 3, 20, 20])
    untrained = SegBuilder(config).model
    untrained.set_state_dict(model.state_dict())
    labels = []
    builder.loss["types"][0].register_forward_pre_hook(lambda _, given: labels.append(given[1]))
    train(
        model,
        builder.train_dataset,
        optimizer=builder.optimizer,
        losses=builder.loss,
        save_dir=str(tmp_path),
        iters=config.iters,
        batch_size=config.batch_size,
        log_iters=2,
    )
    assert len(labels) == 4 and (np.concatenate([each.numpy() for each in labels]) % 1).any()
    model.eval(), untrained.eval()
    assert not np.allclose(untrained(image)[0].numpy(), model(image)[0].numpy())
    load_weights(untrained, tmp_path / "iter_4")
    np.testing.assert_array_equal(untrained(image)[0].numpy(), model(image)[0].numpy())
