"""The compiled passes and Adam's compiled step, against torch's."""

import os
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch

from learner.adam import Adam
from learner.kernel.adam import CompiledAdam
from learner.kernel.blocks import in_blocks
from learner.kernel.mlp import CompiledMlp
from learner.kernel.products import outer_product, product, transposed_product
from policies.mlp import mlp


def rows(blocks):
    return blocks.swapaxes(1, 2).reshape(-1, blocks.shape[1])[:137]


@pytest.mark.parametrize("activation", ["relu", "tanh", "elu"])
@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("sizes", [(5, 3), (7, 33, 1), (4, 64, 19, 6)])
def test_outputs_and_gradients_are_autograds(activation, layer_norm, sizes):
    torch.manual_seed(0)
    network = mlp(sizes, activation, 1.0, layer_norm)
    adam = Adam(network.parameters())
    adam.weights += 0.3 * torch.randn_like(adam.weights)
    x, delta = (5 * torch.randn(137, sizes[0])).requires_grad_(), torch.randn(137, sizes[-1])
    (outputs := network(x)).backward(delta)
    wanted = adam.gradient.clone()

    assert CompiledMlp.fits(network)
    compiled = CompiledMlp.of(network, halved=False)
    inputs, deltas = (in_blocks(each.detach().numpy(), np.arange(137)) for each in (x, delta))
    made = compiled.forward(inputs)
    compiled.accumulate(compiled.gradients(made, deltas))
    at_inputs = rows(compiled.input_gradient(made, deltas, sizes[0] - 1))
    pairs = (
        (rows(made[-1]), outputs),
        (adam.gradient - wanted, wanted),
        (at_inputs, x.grad[:, 1:]),
    )
    for found, known in pairs:
        known = known.detach().numpy()
        assert np.abs(np.asarray(found) - known).max() < 1e-5 * np.abs(known).max()


@pytest.mark.parametrize("halved", [False, True])
def test_products_are_those_of_torch_on_operands_of_that_precision(halved):
    torch.manual_seed(0)
    weight, x, delta = torch.randn(22, 10), torch.randn(128, 10), torch.randn(128, 22)
    inputs, deltas = (in_blocks(each.numpy(), np.arange(128)) for each in (x, delta))
    found = [
        rows(product(weight.numpy(), inputs, halved)),
        rows(transposed_product(weight.numpy(), deltas, halved)),
        outer_product(deltas, inputs, halved),
    ]
    weight, x, delta = (each.bfloat16().float() if halved else each for each in (weight, x, delta))
    for ours, known in zip(found, (x @ weight.T, delta @ weight, delta.T @ x), strict=True):
        assert ours == pytest.approx(known.numpy(), abs=1e-4)


def test_bfloat16_gives_nearly_the_gradients_of_float32():
    torch.manual_seed(0)
    network, found = mlp((7, 32, 32, 3), "tanh", 1.0, layer_norm=True), []
    adam = Adam(network.parameters())
    x, delta = (in_blocks(torch.randn(128, n).numpy(), np.arange(128)) for n in (7, 3))
    for halved in (False, True):
        compiled = CompiledMlp.of(network, halved)
        compiled.accumulate(compiled.gradients(compiled.forward(x), delta))
        found.append(adam.gradient.clone())
        adam.discard()
    assert 1e-4 < (found[1] - found[0]).norm() / found[0].norm() < 1e-2


@pytest.mark.slow
def test_all_of_that_holds_on_a_processor_with_narrow_registers_and_no_bfloat16():
    words = [sys.executable, "-m", "pytest", __file__, "-m", "not slow", "-k", "not sizes0"]
    subprocess.run(words, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)


def test_other_networks_are_left_to_autograd():
    mixed = mlp((3, 4, 4, 2), "relu", 1.0)
    mixed[1] = torch.nn.Tanh()
    assert not any(map(CompiledMlp.fits, (mixed, mlp((3, 4, 2), "silu", 1.0), mixed[0])))


@pytest.mark.parametrize("weight_decay", [0.0, 0.5])
def test_the_compiled_adam_is_torchs(weight_decay):
    torch.manual_seed(0)
    ours = mlp((3, 20, 2), "tanh", 1.0)
    theirs = deepcopy(ours)
    adam = CompiledAdam(ours.parameters(), weight_decay=weight_decay)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=weight_decay)
    for x in torch.randn(20, 8, 3):
        for network in (ours, theirs):
            network(x).square().mean().backward()
        adam.step(0.01)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=0)
