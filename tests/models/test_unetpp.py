import numpy as np
import paddle
import pytest
from paddle.nn.functional import softmax

from ppseg_repro.models import NestedUNet
from ppseg_repro.models.layers import DoubleConv

WIDTHS = [4] * 5


@pytest.mark.parametrize(("depth", "nodes"), [(1, 3), (2, 6), (3, 10), (4, 15)])
def test_pruning_skips_nodes_and_gives_that_heads_output(depth, nodes, disturb):
    full, pruned = disturb(NestedUNet(widths=WIDTHS)), NestedUNet(widths=WIDTHS, prune_to=depth)
    pruned.set_state_dict(full.state_dict())
    pruned.eval()
    ran = []
    for layer in pruned.sublayers():
        if isinstance(layer, DoubleConv):
            layer.register_forward_pre_hook(lambda node, _: ran.append(node))
    image = paddle.rand([1, 3, 21, 18])
    (output,) = pruned(image)
    assert len(ran) == nodes
    heads = dict(zip(full.output_names, full(image), strict=True))
    np.testing.assert_array_equal(output.numpy(), heads[f"head {depth}"].numpy())


def test_all_four_heads_train_even_when_pruned():
    assert len(NestedUNet(widths=WIDTHS, prune_to=1)(paddle.rand([1, 3, 8, 8]))) == 4


def test_the_prediction_is_the_mean_of_the_heads_probabilities(disturb):
    outputs = disturb(NestedUNet(num_classes=3, widths=WIDTHS))(paddle.rand([1, 3, 9, 9]))
    mean, *heads = (softmax(logits, axis=1).numpy() for logits in outputs)
    np.testing.assert_allclose(mean, np.mean(heads, axis=0), atol=1e-6)
