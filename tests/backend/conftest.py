import pytest

from ppseg_repro.backend import kernels
from ppseg_repro.backend.cpu import layers


class Spy:
    """Which kinds of layer the fast kernels computed, and which they left to Paddle."""

    def __init__(self):
        self.computed, self.declined = set(), set()

    def watching(self, forward):
        def watched(layer, *inputs):
            result = forward(layer, *inputs)
            (self.declined if result is None else self.computed).add(type(layer))
            return result

        return watched


@pytest.fixture(autouse=True)
def fast_path(request, monkeypatch):
    """Fails each test here in which no fast kernel ran, unless it is marked `declines`."""
    spy = Spy()
    for kind, forward in layers.FORWARDS.items():
        monkeypatch.setitem(layers.FORWARDS, kind, spy.watching(forward))
    yield spy
    kernels.set_threads(1)
    if request.node.get_closest_marker("declines"):
        assert spy.declined and not spy.computed
    elif not request.node.get_closest_marker("proves_its_own_path"):
        assert spy.computed, "Only Paddle's own kernels ran."
