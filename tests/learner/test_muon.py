import pytest
import torch
from torch import nn

from learner.adam import Adam
from learner.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 48), (64, 20)])
def test_it_keeps_a_matrixs_singular_vectors_and_evens_out_their_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(100 * matrix) @ right.T
    assert torch.allclose(values, values.diag().diag(), atol=1e-4)
    assert values.diag().min() > 0.6 and values.diag().max() < 1.3


def test_hidden_layers_step_as_in_torchs_muon_and_the_rest_as_in_adam():
    def stepped(optimiser):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(24, 32), nn.Tanh(), nn.Linear(32, 2))
        before = [parameter.detach().clone() for parameter in network.parameters()]
        step = optimiser(list(network.parameters()))
        network(torch.randn(256, 24)).sub(torch.randn(256, 2)).square().mean().backward()
        network[0].weight.grad += torch.randn(32, 24)
        step()
        return [new.detach() - old for new, old in zip(network.parameters(), before, strict=True)]

    def ours(optimiser):
        return lambda: optimiser.step(0.01)

    muon, adam = stepped(lambda p: ours(Muon(p, 3))), stepped(lambda p: ours(Adam(p)))
    options = {"lr": 0.03, "weight_decay": 0, "ns_steps": 4, "adjust_lr_fn": "match_rms_adamw"}
    wanted = stepped(lambda p: torch.optim.Muon(p[:1], **options).step)[0]
    assert (muon[0] - wanted).norm() < 0.05 * wanted.norm()  # torch's rounds to bfloat16
    assert all(map(torch.equal, muon[1:], adam[1:]))
