"""The `greenroom` command, in a process where Greenroom cannot use what only Linux has.

Greenroom's own code is told that the platform is macOS. Libraries are not, since they would then
load what this machine lacks. A use ends the process with status 99, so nothing can catch it.
"""

import os
import select
import signal
import socket
import sys
import time
import types

import psutil

from greenroom.process import LOGGERS

LINUX_ONLY = {
    os: "sched_getaffinity sched_setaffinity sched_setscheduler sched_getscheduler pipe2 eventfd "
    "memfd_create pidfd_open fdatasync posix_fadvise posix_fallocate O_TMPFILE O_DIRECT unshare "
    "setns getxattr setxattr splice copy_file_range getrandom waitid",
    select: "epoll",
    signal: "sigtimedwait sigwaitinfo pidfd_send_signal SIGRTMIN SIGPWR",
    socket: "SO_PEERCRED TCP_KEEPIDLE TCP_QUICKACK TCP_USER_TIMEOUT TCP_CORK SOCK_CLOEXEC MSG_MORE",
    time: "CLOCK_BOOTTIME clock_nanosleep pthread_getcpuclockid",
    psutil.Process: "cpu_affinity cpu_num ionice io_counters rlimit memory_maps",
}


def is_ours(frame):
    return frame.f_globals.get("__name__", "").partition(".")[0] in LOGGERS


def refuse(what):
    os.write(2, f"only Linux has {what}\n".encode())
    os._exit(99)


def watch(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        if str(arguments[0]).startswith(("/proc", "/sys", "/dev/shm")) and called_by_us():
            refuse(arguments[0])
    elif event in ("socket.bind", "socket.connect") and arguments[1][:1] in ("\0", b"\0"):
        refuse("abstract sockets")
    elif event == "ctypes.dlsym" and arguments[1] in ("prctl", "malloc_trim") and called_by_us():
        refuse(arguments[1])
    elif event == "os.fork" and called_by_us():
        refuse("a fork that is safe without exec")
    elif event == "os.putenv" and arguments == (b"MUJOCO_GL", b"egl"):
        refuse("EGL")


def called_by_us():
    """Directly, or through the standard library alone."""
    frame = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in sys.stdlib_module_names:
        frame = frame.f_back
    return bool(frame) and is_ours(frame)


class Sys(types.ModuleType):
    @property
    def platform(self):
        return "darwin" if is_ours(sys._getframe(1)) else vars(self)["platform"]


def guarded(owner, name):
    value = getattr(owner, name)

    def get(_):
        if is_ours(sys._getframe(1)):
            refuse(name)
        return value

    return property(get)


def pretend():
    sys.__class__ = Sys
    for owner, names in LINUX_ONLY.items():
        if isinstance(owner, types.ModuleType):
            present = {name: guarded(owner, name) for name in names.split() if hasattr(owner, name)}
            owner.__class__ = type("Module", (types.ModuleType,), present)
        else:
            for name in names.split():
                setattr(owner, name, lambda *_, name=name: refuse(name))
    sys.addaudithook(watch)


if __name__ == "__main__":
    pretend()
    if "type:counting" in " ".join(sys.argv):
        import tests.hardware.plugins  # noqa: F401
    from greenroom.cli import main

    main()
