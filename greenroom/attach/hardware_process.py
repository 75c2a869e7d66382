"""The hardware process, put together from a robot that has passed its check."""

import gc
import logging
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from actors.robot.control_loop import ControlLoop
from actors.robot.link_source import LinkSource
from actors.robot.output import Output, check_output, delivering
from actors.robot.protocol import Tally
from actors.robot.settings import AttachSettings
from actors.robot.source import LocalSource, Source
from actors.robot.status import Status
from actors.robot.supervisor import Supervisor
from actors.robot.uploader import EpisodeUploader
from actors.robot.writer import EpisodeWriter
from evaluators.score import Score
from greenroom.attach.console.relay import serving_console
from greenroom.attach.inspection import Inspection
from greenroom.attach.screen import screen
from greenroom_link.errors import LinkError
from replay.journal import EpisodeJournal
from robots.errors import InputError
from robots.hardware.clock import ControlClock
from robots.hardware.guard import Guard
from robots.hardware.judges import NoJudge
from robots.hardware.keys import LEGEND, Keyboard
from robots.hardware.operator import Operator
from robots.paths import user_path
from robots.task import DEFAULT_TASK

log = logging.getLogger(__name__)

_UPLOAD_SECONDS = 10.0


def attach(settings: AttachSettings, checked: Inspection) -> None:
    assert checked.device and checked.judge and checked.spec
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
    folder = user_path(settings.episodes_dir).absolute() / (checked.run_id or name)
    tally, status, output = Tally(), Status(), _output(settings, checked)
    if output.dataset and settings.episodes != 0:
        check_output(Path(output.dataset), checked.spec)
    with screen(status, tally), ExitStack() as stack:
        source = _source(settings, checked, name)
        if settings.episodes != 0:
            try:
                EpisodeJournal(folder / settings.role, checked.spec)
                stack.enter_context(delivering(output, folder, name))
            except OSError as error:
                raise InputError(f"episodes_dir={folder.parent}: {error.strerror}.") from error
            log.info("Episodes are saved in %s.\n%s", folder, LEGEND)
        uploader = None
        if isinstance(source, LinkSource) and checked.run_id:
            uploader = EpisodeUploader(
                folder, settings.link, checked.run_id, checked.episode_for_run
            )
            stack.callback(_finish_uploads, uploader, source, folder)
            stack.callback(source.close, tally)
        writer = EpisodeWriter(folder, checked.spec, name, uploader, exact=output.dataset is None)
        stack.callback(_conclude, writer, tally)
        if checked.teleoperator:
            checked.teleoperator.connect()
            stack.callback(checked.teleoperator.disconnect)
        operator = Operator(stack.enter_context(Keyboard(0)), checked.teleoperator)
        stack.enter_context(operator.hearing_signals())
        clock = ControlClock(checked.device.settings.fps)
        guard = Guard(checked.device, clock)
        source = checked.in_arm_units(source)
        loop = ControlLoop(
            guard, clock, checked.judge, operator, source, writer, tally, settings.role, status
        )
        if settings.console.port is not None:
            twin = checked.twin_to_aim_by(settings.scene)
            stack.enter_context(serving_console(settings, loop, writer, twin))
        stack.enter_context(_favouring_the_control_loop())
        Supervisor(loop, settings.episodes, settings.wait, settings.rejoin).run()


def _output(settings: AttachSettings, checked: Inspection) -> Output:
    return Output(
        dataset=str(user_path(settings.output).absolute()) if settings.output else None,
        task=None if settings.task.id == DEFAULT_TASK.id else settings.task.id,
        outcomes=not (settings.role == "record" and isinstance(checked.judge, NoJudge)),
        linked=checked.run_id is not None,
    )


def _source(settings: AttachSettings, checked: Inspection, name: str) -> Source:
    if checked.run_id is None:
        return LocalSource(
            checked.snapshot, settings.role, settings.seed, settings.task, settings.device
        )
    introduction = {
        "name": name,
        "role": settings.role,
        "snapshot": settings.snapshot,
        "spec": checked.spec_for_run().to_json(),
    }
    try:
        return LinkSource(settings.link, checked.run_id, introduction)
    except (OSError, LinkError) as error:
        raise InputError(f"The run at {settings.link.address} cannot be joined: {error}") from error


@contextmanager
def _favouring_the_control_loop() -> Iterator[None]:
    gc.collect()
    gc.freeze()  # a full collection over torch's modules would take several control periods
    sys.setswitchinterval(0.001)
    try:
        yield
    finally:
        gc.unfreeze()  # or Triton, which LeRobot's policies import, lists its objects as leaks


def _finish_uploads(uploader: EpisodeUploader, source: LinkSource, folder: Path) -> None:
    if left := uploader.close(_UPLOAD_SECONDS if source.was_up else 0):
        waiting = "1 episode waits" if left == 1 else f"{left} episodes wait"
        log.info("%s in %s for the next attach to this run.", waiting, folder)


def _conclude(writer: EpisodeWriter, tally: Tally) -> None:
    writer.close()
    if tally.steps:
        late, skipped = 100 * tally.late / tally.periods, tally.periods - tally.steps
        log.info("%.1f%% of %d steps were late, and %d skipped.", late, tally.periods, skipped)
        changed = 100 * tally.changed_goals / tally.steps
        log.info("The guard changed %.1f%% of %d goals.", changed, tally.steps)
    outcomes = list(writer.finished.values())
    if any(outcome.total_reward or outcome.success is not None for outcome in outcomes):
        log.info("On the robot: %s.", Score(outcomes))
