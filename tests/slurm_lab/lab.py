"""Slurm's daemons and database, started in a sandbox."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tests.slurm_lab.sandbox import HOST, LabError, Sandbox

CPUS_PER_NODE, GPUS_PER_NODE, MEM_MB_PER_NODE = 16, 4, 64_000
_PROGRAMS = (
    *("slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd", "mariadb-install-db"),
    *("faketime", "ip", "unshare", "nsenter"),
)
_PATIENCE_S = 60
_PLUMBING = f"""\
ClusterName=lab
SlurmctldHost={HOST}
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
MailProg=/bin/true
MessageTimeout=100
SlurmdTimeout=0
ReturnToService=2
GresTypes=gpu
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost={HOST}
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
PriorityType=priority/multifactor
"""
_SLURMDBD_CONF = f"""\
DbdHost={HOST}
SlurmUser=root
MessageTimeout=100
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""


@dataclass(frozen=True)
class Site:
    """Nodes are n1, n2, ..., each with its GPU type as a feature."""

    conf: tuple[str, ...] = ("PartitionName=gpu Nodes=ALL Default=YES MaxTime=1-0",)
    """Lines of slurm.conf, the partitions among them."""
    users: Mapping[str, str] = field(default_factory=lambda: {"ada": "vision", "bo": "speech"})
    """Each user's account."""
    sacctmgr: tuple[str, ...] = ()
    """Commands for QOS, shares and limits, given once the users and their accounts exist."""
    gpu_types: tuple[str, ...] = ("a100",) * 4 + ("h100",) * 4
    """Of each node."""

    @property
    def nodes(self):
        return {f"n{number}": kind for number, kind in enumerate(self.gpu_types, 1)}


@cache
def why_unavailable() -> str | None:
    if absent := [program for program in _PROGRAMS if not shutil.which(program)]:
        return f"a real Slurm needs {', '.join(absent)}: .ci/run names the packages"
    if os.geteuid():
        return "a real Slurm needs root"
    trial = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, text=True)
    return f"a real Slurm needs namespaces: {trial.stderr.strip()}" if trial.returncode else None


@contextmanager
def running(site: Site, folder: Path, speed: int = 1):
    """A `Lab` whose nodes are all idle. Its settings and logs are in `folder`."""
    with Lab(site, folder, speed) as lab:
        lab.boot()
        yield lab


class Lab(Sandbox):
    def __init__(self, site, folder, speed):
        super().__init__(folder, site.users, speed)
        self.site, self.etc = site, self.folder / "etc"

    def boot(self):
        self._write_settings()
        self.run("mkdir", "/run/munge", "/run/state")
        for index in range(GPUS_PER_NODE):
            self.run("mknod", f"/run/gpu{index}", "c", 1, 3)
        self.run("mungekey", "--keyfile=/run/munge/key")
        # On a fast clock it hangs up on a client that pauses for milliseconds, which kills that.
        self.start(
            *("munged", "munged", "--foreground", "--key-file=/run/munge/key"),
            "--seed-file=/run/munge/seed",
            real_clock=True,
        )
        self._start_accounting()
        self._start_controller()
        for node in self.site.nodes:
            self.start("slurmd", "slurmd", "-D", "-N", node)
        # Only now does the database know the GPU types, which limits may name.
        users = self.site.users
        self.sacctmgr(
            f"add account {','.join(sorted(set(users.values())))}",
            *(f"add user {user} account={account}" for user, account in users.items()),
            *self.site.sacctmgr,
        )
        self.wait_for(lambda: self.run("sinfo", "--noheader", "--format=%t").split() == ["idle"])

    def submit(self, user, run_s, *options) -> int:
        """The id of a new job that sleeps."""
        sbatch = ("sbatch", "--parsable", "--output=/dev/null", *options, "/etc/slurm/sleep")
        return int(self.run(*sbatch, run_s, user=user))

    def sacctmgr(self, *commands):
        for command in commands:
            self.run("sacctmgr", "--immediate", *command.split())

    def restart_controller(self, *more_conf):
        """With these lines added to slurm.conf, where the last value of a key counts."""
        self.run("scontrol", "shutdown", "slurmctld")
        self._controller.wait(_PATIENCE_S)
        with (self.etc / "slurm.conf").open("a") as conf:
            conf.writelines(f"{line}\n" for line in more_conf)
        self._start_controller()

    def wait_for(self, condition, patience_s=_PATIENCE_S):
        """Until `condition()` is true and its commands succeed. The patience is in real time."""
        deadline, failure = time.monotonic() + patience_s, None
        while time.monotonic() < deadline:
            try:
                if condition():
                    return
            except LabError as error:
                failure = error
            time.sleep(0.25)
        raise LabError(f"Gave up after {patience_s} s. See the logs in {self.folder}.") from failure

    def _wait_for_port(self, port):
        self.wait_for(lambda: self.run("ss", "-Hltn", f"sport = {port}", real_clock=True))

    def _start_accounting(self):
        database = ("--no-defaults", "--user=root", "--datadir=/run/db", "--tmpdir=/run")
        small = ("--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M")
        self.run("mariadb-install-db", *database, *small, "--skip-test-db", real_clock=True)
        # It has no passwords, and nothing outside the sandbox can reach it.
        self.start(
            *("mariadbd", "mariadbd", *database, *small, "--skip-grant-tables"),
            *("--socket=/run/db.sock", "--bind-address=127.0.0.1"),
            real_clock=True,
        )
        self._wait_for_port(3306)
        self.start("slurmdbd", "slurmdbd", "-D")
        self._wait_for_port(6819)
        self.sacctmgr("add cluster lab")

    def _start_controller(self):
        self._controller = self.start("slurmctld", "slurmctld", "-D", "-i")
        self._wait_for_port(6817)

    def _write_settings(self):
        nodes = self.site.nodes
        tres = ",".join(f"gres/gpu:{kind}" for kind in sorted(set(nodes.values())))
        hardware = [
            f"NodeName={node} NodeHostname={HOST} Port={port} CPUs={CPUS_PER_NODE} Sockets=1"
            f" CoresPerSocket={CPUS_PER_NODE} ThreadsPerCore=1 RealMemory={MEM_MB_PER_NODE}"
            f" Gres=gpu:{kind}:{GPUS_PER_NODE} Features={kind}"
            for port, (node, kind) in enumerate(nodes.items(), 17_001)
        ]
        files = {
            "slurm.conf": [
                f"{_PLUMBING}AccountingStorageTRES=gres/gpu,{tres}",
                *hardware,
                *self.site.conf,
            ],
            "gres.conf": [
                f"NodeName={node} Name=gpu Type={kind} File=/run/gpu[0-{GPUS_PER_NODE - 1}]"
                for node, kind in nodes.items()
            ],
            "cgroup.conf": ["CgroupPlugin=cgroup/v1"],  # v2 would ask systemd for a scope
            "slurmdbd.conf": [_SLURMDBD_CONF],
            "sleep": ["#!/bin/sh", 'exec sleep "$1"'],
        }
        self.etc.mkdir(exist_ok=True)
        self.etc.chmod(0o755)
        for name, lines in files.items():
            (self.etc / name).write_text("".join(f"{line}\n" for line in lines))
            (self.etc / name).chmod(0o600 if name == "slurmdbd.conf" else 0o644)
        self.bind(self.etc, "/etc/slurm")
