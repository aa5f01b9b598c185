"""BRIND, and the parts of a set that a recipe may ask for."""

import pytest

from ppseg_repro.data.bsds import BRIND, BSDS500
from ppseg_repro.data.tongues import BioHitTongues


def names(dataset):
    return {sample.name for sample in dataset.samples}


@pytest.mark.parametrize("kind", [BSDS500, BRIND])
def test_held_out_photos_are_never_trained_on(kind, real_data):
    trained, held = (kind(mode=mode, held_out=20) for mode in ("trainval", "val"))
    assert (len(trained), len(held), trained.notes()) == (280, 20, [])
    assert names(trained) | names(held) == names(BSDS500(mode="trainval"))


def test_brind_has_its_own_labels_for_bsds500s_photos(real_data):
    fine, coarse = BRIND(mode="test"), BSDS500(mode="test")
    assert [each.image for each in fine.samples] == [each.image for each in coarse.samples]
    assert all(each.label.stem == each.image.stem for each in fine.samples)
    truth = fine.read_truth(fine.samples[0]).label
    assert truth.shape == (1, 321, 481) and 0.01 < truth.mean() < 0.15


def test_fewer_tongues_are_part_of_more(real_data):
    few, more, every = (names(BioHitTongues(limit=limit)) for limit in (5, 10, None))
    assert few < more < every and (len(few), len(more)) == (5, 10)
