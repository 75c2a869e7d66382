"""A table that hands each rollout out once, in the order of arrival."""

from collections import deque

from replay.parcel import Parcel
from replay.settings import TableSettings
from robots.errors import InputError


class Queue:
    def __init__(self, name: str, settings: TableSettings) -> None:
        self.name, self.settings = name, settings
        self.nbytes = 0
        self.removed = 0  # steps
        self._parcels: deque[Parcel] = deque()

    def __len__(self) -> int:
        return sum(parcel.steps for parcel in self._parcels)

    def insert(self, parcel: Parcel) -> None:
        capacity = self.settings.capacity_bytes
        needed = parcel.nbytes + (self.nbytes if self.settings.remover == "none" else 0)
        if needed > capacity:
            raise InputError(
                f"The table '{self.name}' has to hold {needed:,} bytes or more, but "
                f"replay.tables.{self.name}.capacity_bytes is {capacity:,}."
            )
        while self.nbytes + parcel.nbytes > capacity:
            oldest = self._parcels.popleft()
            self.nbytes -= oldest.nbytes
            self.removed += oldest.steps
        self._parcels.append(parcel)
        self.nbytes += parcel.nbytes

    def take(self) -> list[Parcel]:
        parcels = list(self._parcels)
        self._parcels.clear()
        self.nbytes = 0
        return parcels
