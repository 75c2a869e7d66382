"""The only names here that no page lists as public. When one moves, change this file alone."""

from replay.journal import EpisodeJournal
from robots.virtual_arm.bus_log import read_bus_log


def journal_episodes(folder):
    return list(EpisodeJournal.open(folder).episodes())


def bus_events(path):
    return read_bus_log(path)
