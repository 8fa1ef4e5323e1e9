"""A private network, process table, file system view and clock.

The first process of the sandbox reads a pipe from this one. When the pipe closes, however this
process ends, the kernel kills everything inside.
"""

import subprocess
import time
from pathlib import Path

HOST = "lab"
_NAMESPACES = ("--net", "--mount", "--uts", "--ipc")
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_FIRST_UID = 61_001


class LabError(RuntimeError):
    pass


class Sandbox:
    """`users` exist only inside. The clock there runs `speed` times as fast as the real one."""

    def __init__(self, folder: Path, users, speed: int):
        self.folder, self.speed = folder.resolve(), speed
        self._uids = {user: uid for uid, user in enumerate(users, _FIRST_UID)}
        self._children, self._clock_variables, self._clock_start_s = [], [], time.time()

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        # With SIGCHLD ignored, the kernel reaps the orphans that this first process inherits.
        self._first = subprocess.Popen(
            [
                *("unshare", *_NAMESPACES, "--pid", "--mount-proc", "--kill-child"),
                *("env", "--ignore-signal=CHLD", "cat"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        try:
            self._first.stdin.write(b"\n")
            if not self._first.stdout.read(1):
                raise LabError("The namespaces could not be made.")
            self._furnish()
            if self.speed != 1:
                self._start_clock()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in (self._first, *self._children):
            process.communicate()

    def command(self, *words, user=None, real_clock=False) -> list[str]:
        """The command line that runs `words` inside, as root or as `user`."""
        pid, uid = self._first.pid, self._uids[user] if user else 0
        return [
            *("nice", "--adjustment=-10"),  # a fast clock magnifies each wait for a core
            *("nsenter", f"--target={pid}", *_NAMESPACES, f"--pid=/proc/{pid}/ns/pid_for_children"),
            *(f"--setuid={uid}", f"--setgid={uid}"),
            *(
                "env",
                "-i",
                f"PATH={_PATH}",
                "TZ=UTC",
                *(() if real_clock else self._clock_variables),
            ),
            *map(str, words),
        ]

    def run(self, *words, **how) -> str:
        done = subprocess.run(
            self.command(*words, **how), input="", capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            raise LabError(f"{' '.join(map(str, words))}: {done.stderr}{done.stdout}")
        return done.stdout

    def start(self, name, *words, **how) -> subprocess.Popen:
        """Leave a program running until the sandbox ends. Its output goes to `name`.log."""
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                self.command(*words, **how), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._children.append(process)
        return process

    def bind(self, source: Path, target: str):
        self.run("mount", "--no-mtab", "--bind", source, target)

    def now_s(self) -> float:
        """Unix time inside."""
        return self._clock_start_s + (time.time() - self._clock_start_s) * self.speed

    def sleep_until(self, unix_s):
        time.sleep(max(0, unix_s - self.now_s()) / self.speed)

    def _furnish(self):
        ids = self._uids.items()
        files = {
            "passwd": [f"{user}:x:{uid}:{uid}::/:/bin/sh" for user, uid in [("root", 0), *ids]],
            "group": [f"{user}:x:{uid}:" for user, uid in [("root", 0), *ids]],
            "hosts": [f"127.0.0.1 localhost {HOST}"],
        }
        for name, lines in files.items():
            (self.folder / name).write_text("".join(f"{line}\n" for line in lines))
            (self.folder / name).chmod(0o644)
            self.bind(self.folder / name, f"/etc/{name}")
        for place in ("/run", "/dev/shm", "/sys/fs/cgroup"):
            self.run("mount", "--no-mtab", "--types=tmpfs", "--options=mode=755", "tmpfs", place)
        self.run("hostname", HOST)
        self.run("ip", "link", "set", "lo", "up")
        # getaddrinfo() finds no IPv4 address on a machine that has only 127.0.0.1.
        self.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")

    def _start_clock(self):
        """Processes share a fast clock through memory that lasts as long as `faketime` does."""
        keeper = subprocess.Popen(
            self.command(
                *("faketime", "-m", "-f", f"+0 x{self.speed}", "cat", "/proc/self/environ", "-")
            ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._children.append(keeper)
        variables = keeper.stdout.read1().decode().split("\0")
        self._clock_variables = [v for v in variables if v.startswith(("FAKETIME", "LD_PRELOAD"))]
        self.run("chmod", "--recursive", "a+rwX", "/dev/shm")
        ahead_s = float(self.run("date", "+%s.%N")) - time.time()
        self._clock_start_s = time.time() - ahead_s / (self.speed - 1)
