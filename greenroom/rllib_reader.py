"""The public name of the reader of RLlib's offline episodes."""

from replay.datasets.rllib import read_rllib_episodes

__all__ = ["read_rllib_episodes"]
