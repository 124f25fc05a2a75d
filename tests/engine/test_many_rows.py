import copy

import pytest
import torch

from stepgrade.engine.few_rows import prepack_linear_layers
from stepgrade.engine.many_rows import widen_linear_layers

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture
def models(monkeypatch):
    """A plain model, and a copy that is widened on any processor."""
    monkeypatch.setattr("stepgrade.engine.many_rows._is_onednn_faster", lambda: True)
    plain = torch.nn.Sequential(torch.nn.Linear(400, 300), torch.nn.Linear(300, 400, bias=False))
    wide = copy.deepcopy(plain)
    widen_linear_layers(wide)
    return plain, wide


@pytest.mark.parametrize("shape", [(100, 400), (3, 50, 400)])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_outputs_and_gradients_are_the_same(models, shape, is_frozen):
    inputs = torch.randn(shape[::-1]).permute(*reversed(range(len(shape)))).requires_grad_()
    outputs, gradients = [], []
    for model in models:
        model.requires_grad_(not is_frozen)
        outputs.append(model(inputs))
        learning = [weight for weight in model.parameters() if weight.requires_grad]
        gradients.append(torch.autograd.grad(outputs[-1].square().sum(), [inputs, *learning]))
    assert outputs[0].grad_fn.name() != outputs[1].grad_fn.name()
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_mixed_precision_still_applies(models):
    with torch.autocast("cpu"):
        assert models[1](torch.randn(100, 400)).dtype == torch.bfloat16


@pytest.mark.parametrize("rows", [2, 100])
def test_it_can_be_prepacked_as_well(models, rows):
    plain, wide = models
    prepack_linear_layers(wide)
    inputs = torch.randn(rows, 400)
    with torch.inference_mode():
        torch.testing.assert_close(wide(inputs), plain(inputs))


def test_an_output_can_be_changed_in_place(models):
    inputs = torch.randn(2, 50, 400, requires_grad=True)
    gradients = [torch.autograd.grad(model(inputs).relu_().sum(), inputs) for model in models]
    torch.testing.assert_close(*gradients)


def test_few_kernels_are_compiled(models):
    with torch.profiler.profile(record_shapes=True) as profile:
        for rows in range(65, 129):
            models[1][0](torch.zeros(rows, 400))
    calls = [event for event in profile.events() if event.name == "mkldnn::_linear_pointwise"]
    assert {call.input_shapes[0][0] for call in calls} == {96, 128}
