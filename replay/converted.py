"""An episode in other units."""

from dataclasses import replace

from replay.episode import Episode
from robots.units import Conversion


def converted_episode(episode: Episode, conversion: Conversion) -> Episode:
    """Sampled actions stay as they are: they are in the policy's own space."""
    requested, final = episode.requested_actions, episode.final_observation
    return replace(
        episode,
        observations=conversion.observation(episode.observations),
        actions=conversion(episode.actions),
        requested_actions=None if requested is None else conversion(requested),
        final_observation=final and conversion.observation(final),
    )
