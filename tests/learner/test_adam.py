import copy

import torch

from learner.adam import Adam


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
