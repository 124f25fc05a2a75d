import copy

import pytest
import torch

from stepgrade.engine.few_rows import prepack_linear_layers


@pytest.mark.parametrize("shape", [(1, 400), (5, 1, 400), (1, 9, 400), (100, 400)])
@pytest.mark.parametrize("saved_as", [torch.float32, torch.bfloat16, torch.float16])
def test_prepacked_layers_give_the_same_numbers(shape, saved_as):
    plain = torch.nn.Sequential(torch.nn.Linear(400, 300), torch.nn.Linear(300, 400, bias=False))
    plain.to(saved_as).float()
    packed = copy.deepcopy(plain)
    prepack_linear_layers(packed)
    inputs = torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    with torch.inference_mode():
        torch.testing.assert_close(packed(inputs), plain(inputs))


@pytest.mark.parametrize("size", [1e-9, 1e7])
def test_weights_outside_the_range_of_16_bits_are_not_rounded(size):
    plain = torch.nn.Linear(400, 300, bias=False).requires_grad_(False)
    plain.weight.copy_((size * plain.weight).bfloat16())
    packed = copy.deepcopy(plain)
    prepack_linear_layers(packed)
    inputs = torch.randn(3, 400) / size
    with torch.inference_mode():
        torch.testing.assert_close(packed(inputs), plain(inputs))
