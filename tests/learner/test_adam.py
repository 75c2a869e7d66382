import copy

import pytest
import torch

from learner.adam import Adam
from robots.errors import RunError


def test_adam_agrees_with_torch_and_goes_on_from_its_state():
    torch.manual_seed(0)
    theirs = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    ours = copy.deepcopy(theirs)
    reference = torch.optim.AdamW(theirs.parameters(), lr=0.01, weight_decay=0.1)
    adam = Adam(ours.parameters(), max_norm=0.5, weight_decay=0.1)
    for step in range(20):
        inputs = torch.randn(16, 4)
        for network in (theirs, ours):
            network(inputs).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
        reference.zero_grad()
        adam.step(0.01)
        if step == 10:
            state = adam.state_dict()
            adam = Adam(ours.parameters(), max_norm=0.5, weight_decay=0.1)
            adam.load_state_dict(state)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=0)


def moved_weights(network, adam):
    for parameter in network.parameters():
        parameter.data = parameter.data.clone()


@pytest.mark.parametrize(
    "meddle",
    [
        lambda network, adam: network.zero_grad(),
        lambda network, adam: network.zero_grad(set_to_none=False),
        lambda network, adam: adam.zero_grad(),
        lambda network, adam: (moved_weights(network, adam), network.zero_grad()),
        lambda network, adam: Adam(network.parameters()),
    ],
    ids=["module", "zeroed", "own", "moved weights", "second optimiser"],
)
def test_it_goes_on_agreeing_with_torch_when_gradients_or_weights_get_other_storage(meddle):
    torch.manual_seed(0)
    theirs = torch.nn.ModuleList([torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)])
    ours = copy.deepcopy(theirs)
    reference, adam = torch.optim.Adam(theirs.parameters(), lr=0.01), Adam(ours.parameters())
    for _ in range(5):
        inputs = torch.randn(16, 4)
        sum(layer(inputs).sum() for layer in ours).backward()  # which must be forgotten
        meddle(ours, adam)
        reference.zero_grad()
        for network in (theirs, ours):
            network[0](inputs).square().mean().backward()
        reference.step()
        adam.step(0.01)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-6, rtol=0)


def test_a_parameter_that_it_cannot_follow_is_an_error():
    network = torch.nn.Linear(4, 2)
    network.bias.requires_grad_(False)
    adam = Adam(network.parameters())
    network.bias.requires_grad_(True)
    with pytest.raises(RunError, match="unfrozen"):
        adam.step(0.01)
    adam = Adam(network.parameters())
    network.double()
    with pytest.raises(RunError, match=r"float64.*Build its Adam after"):
        adam.step(0.01)
