"""The console's server, a process of its own: the page's files, and two kinds of WebSocket.

Each begins with the page's `{"key": ...}`. All text is JSON.

    /control   the server sends the robot's state, and the next only after the page's `{}`. So a
               slow page is sent less, and each answer proves that it still shows the robot.
               The page also sends `{"press": KEY}` and `{"episode": ID, "success": true}`.
    /pictures  the page asks for a `view`: live, twin, or episode with its `episode` and `step`.
               The answer names `cameras`, and a JPEG follows for each.
"""

import asyncio
import itertools
import json
import math
import os
import socket
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from actors.robot.console_access import ConsoleSettings, is_the_key
from greenroom.attach.console.pictures import PictureWorkers
from greenroom_link.channel import SILENT
from robots.hardware.keys import ConsoleKeys, Key

WRONG_KEY, FULL, ENDED = 4001, 4002, 4003  # close codes, which the page knows too
MOST_PAGES = 8
MOST_MESSAGE_BYTES = 1024
MOST_MESSAGES_A_SECOND = 200
_KEY_SECONDS = 10.0
# For that long after a late step, each picture waits this long. On cores that are full, even a
# process of low priority takes time from the control loop.
_STRAINED_SECONDS, STRAINED_PAUSE = 3.0, 0.5
_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_SOCKETS = {"/control": MOST_PAGES, "/pictures": 2 * MOST_PAGES}  # and how many may be open


@dataclass(frozen=True)
class ServerPlan:
    settings: ConsoleSettings
    key: str
    robot: dict[str, Any]  # from `describe_robot`
    journals: Path  # the folder that holds one for each role
    twin: Mapping[str, Any] | None


class BadMessage(Exception):
    """No page of ours would send it, so the connection is closed."""


class ConsoleServer:
    def __init__(
        self, plan: ServerPlan, messages: Connection, keys: int, pictures: PictureWorkers
    ) -> None:
        self._plan, self._messages, self._keys, self._pictures = plan, messages, keys, pictures
        self._files = {f"/{path.name}": path for path in _PAGE.iterdir() if path.suffix in _TYPES}
        self._files["/"] = self._files["/index.html"]
        self._state: dict[str, Any] = {}
        self._episodes: list[dict[str, Any]] = []
        self._news, self._ended = asyncio.Event(), asyncio.Event()
        self._admitted: dict[str, set[ServerConnection]] = {path: set() for path in _SOCKETS}
        self._page_numbers = itertools.count(1)
        self._late_steps, self._strained_until = 0, 0.0

    async def run(self, listener: socket.socket) -> None:
        """Until the hardware process ends, however it does."""
        async with serve(
            self._serve,
            sock=listener,
            ssl=self._plan.settings.tls_context(),
            process_request=self._respond,
            compression=None,
            max_size=MOST_MESSAGE_BYTES,
            close_timeout=0.5,
            server_header=None,
            logger=SILENT,
        ):
            asyncio.get_running_loop().add_reader(self._messages, self._hear)
            self._messages.send(True)
            await self._ended.wait()
            await asyncio.gather(*map(self._say_goodbye, self._admitted["/control"].copy()))

    def _hear(self) -> None:
        try:
            news = self._messages.recv()
        except (OSError, EOFError):
            asyncio.get_running_loop().remove_reader(self._messages)
            self._ended.set()
        else:
            self._state, self._episodes = news["state"], news.get("episodes", self._episodes)
            if (late := self._state["tally"]["late"]) > self._late_steps:
                self._late_steps, self._strained_until = late, time.monotonic() + _STRAINED_SECONDS
            self._news.set()
            self._news.clear()

    async def _say_goodbye(self, connection: ServerConnection) -> None:
        """The last state tells whether the robot was left resting or holding."""
        with suppress(ConnectionClosed):
            await connection.send(json.dumps({"state": self._state}))
            await connection.close(ENDED)

    def _respond(self, connection: ServerConnection, request: Request) -> Response | None:
        """The files are the same for every robot and hold no data, so they need no key."""
        hosts, path = request.headers.get_all("Host"), request.path.partition("?")[0]
        if not self._plan.settings.admits(hosts, request.headers.get_all("Origin")):
            return connection.respond(HTTPStatus.FORBIDDEN, "Other origins are refused.\n")
        if request.path in _SOCKETS:
            return None
        if path not in self._files:
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such page.\n")
        response = connection.respond(HTTPStatus.OK, self._files[path].read_text("utf-8"))
        del response.headers["Content-Type"]
        response.headers.update(
            {
                "Content-Type": f"{_TYPES[self._files[path].suffix]}; charset=utf-8",
                # Older Safari does not count a WebSocket as 'self'.
                "Content-Security-Policy": "default-src 'none'; script-src 'self'; "
                f"style-src 'self'; img-src data:; connect-src ws://{hosts[0]} wss://{hosts[0]}; "
                "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
                "X-Content-Type-Options": "nosniff",
                "Cache-Control": "no-store",
            }
        )
        return response

    async def _serve(self, connection: ServerConnection) -> None:
        assert connection.request
        path, messages = connection.request.path, _messages_of(connection)
        admitted = self._admitted[path]
        try:
            first = await asyncio.wait_for(anext(messages), _KEY_SECONDS)
            if not is_the_key(str(first.get("key")), self._plan.key):
                return await connection.close(WRONG_KEY, "The key is wrong.")
            if len(admitted) >= _SOCKETS[path]:
                return await connection.close(FULL, f"{MOST_PAGES} pages are open already.")
            admitted.add(connection)
            await (self._control if path == "/control" else self._show)(connection, messages)
        except (BadMessage, TimeoutError) as error:
            await connection.close(CloseCode.POLICY_VIOLATION, str(error))
        except ConnectionClosed:
            pass
        finally:
            admitted.discard(connection)

    async def _control(
        self, connection: ServerConnection, messages: AsyncIterator[dict[str, Any]]
    ) -> None:
        page, timeout = str(next(self._page_numbers)), self._plan.settings.timeout
        answered = asyncio.Event()
        sent_at = shown_at = -math.inf  # of the last state, and of the last that was answered

        async def keep_told() -> None:
            nonlocal sent_at
            news, episodes = {"page": page, "timeout": timeout, "robot": self._plan.robot}, None
            with suppress(ConnectionClosed):
                while await self._news.wait():
                    if episodes is not self._episodes:
                        news["episodes"] = episodes = self._episodes
                    answered.clear()
                    sent_at = time.monotonic()
                    await connection.send(json.dumps(news | {"state": self._state}))
                    await answered.wait()
                    news = {}

        telling = asyncio.create_task(keep_told())
        try:
            async for message in messages:
                match message:
                    case {"press": str(name)} if name in Key.__members__:
                        # A press that the network held up was meant for another moment.
                        if name == Key.STOP.name or time.monotonic() - shown_at <= timeout:
                            self._tell_the_loop(page, name)
                    case {"episode": str(name), "success": bool(success)}:
                        self._messages.send((name, success))
                    case _ if not message:
                        shown_at = sent_at
                        answered.set()
                        self._tell_the_loop(page, ConsoleKeys.HERE)
                    case _:
                        raise BadMessage("That is no key, label or answer.")
        finally:
            telling.cancel()
            self._tell_the_loop(page, ConsoleKeys.GONE)

    def _tell_the_loop(self, page: str, word: str) -> None:
        with suppress(OSError):  # it has ended, or has read nothing for minutes
            os.write(self._keys, f"{page} {word}\n".encode())

    async def _show(
        self, connection: ServerConnection, messages: AsyncIterator[dict[str, Any]]
    ) -> None:
        async for message in messages:
            if time.monotonic() < self._strained_until:
                await asyncio.sleep(STRAINED_PAUSE)
            roles = {episode["id"]: episode["role"] for episode in self._episodes}
            match message:
                case {"view": "live"}:
                    facts, pictures = await self._pictures.live()
                case {"view": "twin"}:
                    facts, pictures = await self._pictures.twin(self._state.get("positions"))
                case {"view": "episode", "episode": str(name), "step": int(step)} if name in roles:
                    journal = self._plan.journals / roles[name]
                    facts, pictures = await self._pictures.episode(journal, name, step)
                case {"view": "episode"}:
                    facts, pictures = {"error": "That episode is no longer here."}, {}
                case _:
                    raise BadMessage("That is no view.")
            await connection.send(json.dumps(facts | {"cameras": list(pictures)}))
            for picture in pictures.values():
                await connection.send(picture)


async def _messages_of(connection: ServerConnection) -> AsyncIterator[dict[str, Any]]:
    arrivals = deque([-math.inf], maxlen=MOST_MESSAGES_A_SECOND)
    while True:
        text = await connection.recv()
        if len(arrivals) == arrivals.maxlen and time.monotonic() - arrivals[0] < 1:
            raise BadMessage(f"Over {MOST_MESSAGES_A_SECOND} messages came in a second.")
        arrivals.append(time.monotonic())
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise BadMessage("A message must be a JSON object.")
        yield message


def main(listener: int, messages: int, frames: int, keys: int) -> None:
    """Takes the descriptors that the hardware process has passed on."""
    hardware = Connection(messages)
    plan: ServerPlan = hardware.recv()
    os.set_blocking(keys, False)
    with PictureWorkers(Connection(frames), plan.robot, plan.twin) as pictures:
        server = ConsoleServer(plan, hardware, keys, pictures)
        asyncio.run(server.run(socket.socket(fileno=listener)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
