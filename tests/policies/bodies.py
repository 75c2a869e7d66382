"""Networks as users write them, right and wrong."""

import torch
from torch import nn

from policies.network import NetworkPolicy
from policies.policy import Policy


class Dropping(nn.Sequential):
    def __init__(self, inputs, width: int = 12):
        super().__init__(nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.Dropout(0.5))


class Lstm(nn.Module):
    memory_size = 10

    def __init__(self, inputs):
        super().__init__()
        self.cell = nn.LSTMCell(inputs, 5)

    def forward(self, x, memory):
        hidden, cell = self.cell(x, memory.chunk(2, -1))
        return hidden, torch.cat([hidden, cell], -1)


class Forgetful(nn.Sequential):
    def __init__(self, inputs):
        super().__init__(nn.GRUCell(inputs, 4))


class Smoothing(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.average = 0.0

    def forward(self, x):
        self.average = 0.5 * (self.average + x)
        return self.average


class Misfit(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs + 1, 4)


class Silent(Lstm):
    def forward(self, x, memory):
        return super().forward(x, memory)[0]


class Shifted(NetworkPolicy):
    def __init__(self, spec, shift=0.0, **settings):
        super().__init__(spec, **settings)
        self.shift, self.dropout = shift, nn.Dropout(0.5)

    def outputs(self, observation):
        return self.dropout(super().outputs(observation)) + self.shift


class Pretrained(NetworkPolicy):
    frozen_modules = ("core.body",)


class HandMadeGru(Policy):
    def __init__(self, spec):
        super().__init__(spec)
        self.cell, self.hidden = nn.GRUCell(3, 2), None

    def forward(self, observation):
        self.hidden = self.cell(observation["observation.state"], self.hidden)
        return self.hidden[:, None]
