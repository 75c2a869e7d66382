"""A policy in other units than the arm's."""

from dataclasses import replace

from actors.robot.protocol import Answer, Orders, Tally
from actors.robot.source import Source
from robots.spec import Arrays
from robots.units import Conversion


class ConvertedSource:
    """Converts questions and answers, so that the guard and the episodes keep the arm's units."""

    def __init__(self, source: Source, to_arm: Conversion) -> None:
        self._source, self._to_arm, self._to_policy = source, to_arm, to_arm.inverse()

    def keep_up(self, tally: Tally) -> None:
        self._source.keep_up(tally)

    def orders(self, completed: int) -> Orders | None:
        return self._source.orders(completed)

    def ask(self, request: int, observation: Arrays) -> None:
        self._source.ask(request, self._to_policy.observation(observation))

    def answer(self, timeout: float) -> Answer | None:
        answer = self._source.answer(timeout)
        return answer and replace(answer, actions=self._to_arm(answer.actions))
