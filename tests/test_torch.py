"""Torch modules as people pass them."""

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._encoder import encode
from support import Altered, assert_solves, corridor, needs

torch = needs("torch")
nn = torch.nn


class Calls(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def encoded(module, batch):
    return encode(module, batch, "", None)


def test_a_module_in_train_mode_is_run_in_eval_mode_and_left_as_found(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Dropout(0.9), nn.Identity().eval()
    )
    pf.AdaptivePCID(encoder=module).fit(corridor(6)).save(tmp_path / "m")
    assert [each.training for each in module.modules()] == [True, True, True, True, False]
    assert int(module[1].num_batches_tracked) == 0
    assert_solves(pf.load(tmp_path / "m", encoder=module), corridor(6))
    nn.init.normal_(module[0].weight)
    with pytest.raises(ValueError, match="another encoder"):
        pf.load(tmp_path / "m", encoder=module)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.uint16])
def test_tokens_reach_an_embedding(dtype):
    table = nn.Embedding.from_pretrained(torch.eye(5))
    env = Altered(corridor(6, 0), lambda x, level: x.argmax(axis=1).astype(dtype))
    assert pf.AdaptivePCID(encoder=table).fit(env).verdict.value == 2


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_integers_still_reach_a_layer_of_floats(dtype):
    batch = np.array([[[0, 1, 1, 1]]], dtype)
    assert encoded(nn.AvgPool1d(2), batch).tolist() == [[[0.5, 1]]]


def test_no_cast_loses_a_value():
    counted = Calls(lambda x: x)
    counted.steps = nn.Parameter(torch.zeros(1, dtype=torch.int64), requires_grad=False)
    assert encoded(counted, np.array([[0.25]])).tolist() == [[0.25]]
    assert encoded(Calls(lambda x: x % 2), np.array([[2**40 + 1]])).tolist() == [[1]]
    half = Calls(lambda x, table: table(x.long()), nn.Embedding(999, 1).bfloat16())
    assert encoded(half, np.array([777])).item() == half.parts[0].weight[777].item()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Calls(lambda x: {"pooled": x}), r"a dict with the keys \['pooled'\].*picks one"),
        (nn.LSTM(5, 3), "a tuple of 2.*picks one"),
        (nn.Linear(4, 3), r"The encoder failed at level 0 on a batch of shape \(16, 5\).*Wrap it"),
    ],
)
def test_a_module_that_does_not_fit_is_named_with_the_remedy(module, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pf.AdaptivePCID(encoder=module).fit(corridor(3))
    assert module.training
