"""The hardware process, put together from a robot that has passed its check."""

import gc
import logging
import secrets
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from actors.robot.link_source import LinkSource
from actors.robot.outbox import Courier, Outbox
from actors.robot.protocol import Tally
from actors.robot.routine import Routine
from actors.robot.session import Session
from actors.robot.source import LocalSource, Source
from evaluators.score import Score
from greenroom.attach.inspection import Inspection
from greenroom.attach.settings import AttachSettings
from greenroom.checkpoints.loading import load_snapshot
from greenroom_link.errors import LinkError
from robots.errors import InputError
from robots.hardware.clock import ControlClock
from robots.hardware.guard import Guard
from robots.hardware.keys import LEGEND, Keyboard
from robots.hardware.operator import Operator

log = logging.getLogger(__name__)

_UPLOAD_SECONDS = 10.0


def attach(settings: AttachSettings, checked: Inspection) -> None:
    assert checked.device and checked.judge and checked.spec
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
    folder = settings.episodes_dir.expanduser().absolute() / (checked.run_id or name)
    tally = Tally()
    with ExitStack() as stack:
        source = _source(settings, checked, name)
        courier = None
        if isinstance(source, LinkSource) and checked.run_id:
            courier = Courier(folder, settings.link, checked.run_id)
            stack.callback(_finish_uploads, courier, source, folder)
            stack.callback(source.close, tally)
        outbox = Outbox(folder, checked.spec, name, courier)
        stack.callback(_conclude, outbox, tally, settings.output)
        if settings.episodes != 0:
            try:
                outbox.journal(settings.role)
            except OSError as error:
                raise InputError(f"episodes_dir={folder.parent}: {error.strerror}.") from error
            log.info("Episodes are saved in %s.\n%s", folder, LEGEND)
        if checked.teleoperator:
            checked.teleoperator.connect()
            stack.callback(checked.teleoperator.disconnect)
        operator = Operator(stack.enter_context(Keyboard(0)), checked.teleoperator)
        stack.enter_context(operator.hearing_signals())
        _favour_the_control_loop()
        guard, clock = Guard(checked.device), ControlClock(checked.device.settings.fps)
        routine = Routine(guard, clock, checked.judge, operator, source, outbox.keep, tally)
        Session(routine, settings.episodes, settings.wait, settings.rejoin).run()


def _source(settings: AttachSettings, checked: Inspection, name: str) -> Source:
    assert checked.spec
    if checked.run_id is None:
        snapshot = load_snapshot(settings.checkpoint) if settings.checkpoint else None
        return LocalSource(snapshot, settings.role, settings.seed, settings.task)
    introduction = {
        "name": name,
        "role": settings.role,
        "snapshot": settings.snapshot,
        "spec": checked.spec.to_json(),
    }
    try:
        return LinkSource(settings.link, checked.run_id, introduction)
    except (OSError, LinkError) as error:
        raise InputError(f"The run at {settings.link.address} cannot be joined: {error}") from error


def _favour_the_control_loop() -> None:
    gc.collect()
    gc.freeze()  # a full collection over torch's modules would take several control periods
    sys.setswitchinterval(0.001)


def _finish_uploads(courier: Courier, source: LinkSource, folder: Path) -> None:
    if left := courier.close(_UPLOAD_SECONDS if source.was_up else 0):
        log.info("%d episodes wait in %s for the next attach to this run.", left, folder)


def _conclude(outbox: Outbox, tally: Tally, output: Path | None) -> None:
    outbox.close()
    if tally.periods:
        log.info("%.1f%% of %d steps were late.", 100 * tally.late / tally.periods, tally.periods)
    if not outbox.finished:
        return
    outcomes = [outcome for _, _, outcome in outbox.finished]
    log.info("On the robot: %s.", Score(outcomes))
    if output:
        from replay.datasets.writer import write_dataset  # pyarrow is slow to import

        episodes = (outbox.journal(role).read(name) for role, name, _ in outbox.finished)
        write_dataset(output.expanduser(), outbox.spec, episodes)
        log.info("The dataset is in %s.", output)
