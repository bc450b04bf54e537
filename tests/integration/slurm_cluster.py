"""A private Slurm cluster of one node: Debian's munged, slurmctld and slurmd, as this user."""

import getpass
import os
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from hand_made_wheel import compile_library
from real_parts import debian, debian_env, free_ports, listens, output_of, serving
from tiny_project import wait_until

# The daemons listen at the address of the host's name, which in a container is not on loopback.
NAMED_LOCALHOST = """
    #include <string.h>
    int gethostname(char* name, size_t size) { strncpy(name, "localhost", size); return 0; }
"""


@dataclass
class Cluster:
    env: dict

    def run(self, *argv):
        return output_of(*argv, env=os.environ | self.env)

    def jobs(self, fields, states="all"):
        """A tuple of squeue's `fields` for each task."""
        rows = self.run("squeue", "-hr", f"--states={states}", "-o", "|".join(fields))
        return [tuple(row.split("|")) for row in rows.splitlines()]

    def active(self):
        return self.jobs(["%i"], "pending,running,completing")

    def clear(self):
        for (job,) in self.active():
            self.run("scancel", job)
        wait_until(lambda: not self.active(), "the jobs have ended")


def configuration(root, folder, ports):
    (plugins,) = root.glob("usr/lib/*/slurm-wlm")
    user = getpass.getuser()
    return f"""
        ClusterName=test
        SlurmctldHost=localhost(127.0.0.1)
        SlurmctldPort={ports[0]}
        SlurmdPort={ports[1]}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser={user}
        SlurmdUser={user}
        AuthInfo=socket={folder}/munge.sock
        PluginDir={plugins}
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        MailProg=/bin/true
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
        SlurmdParameters=config_overrides
        ReturnToService=2
        NodeName=node NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
        PartitionName=main Nodes=node Default=YES
        PartitionName=closed Nodes=node State=DOWN
    """


@contextmanager
def slurm_cluster():
    root = debian("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge")
    # Not pytest's folder: the path of a socket must be short.
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        folder = Path(name)
        ports = free_ports(2)
        (folder / "slurm.conf").write_text(configuration(root, folder, ports))
        (folder / "munge.key").write_bytes(os.urandom(64))
        (folder / "munge.key").chmod(0o600)
        cluster = Cluster(debian_env(root) | {"SLURM_CONF": str(folder / "slurm.conf")})
        if int(cluster.run("sinfo", "--version").split()[1][:2]) >= 24:
            (folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")

        compile_library(folder, NAMED_LOCALHOST)
        daemon_env = cluster.env | {"LD_PRELOAD": str(folder / "library.so")}

        def program(name):
            # Debian 13 calls it NAME-wlm, and it works only under its own name.
            (folder / name).symlink_to(next((root / "usr/sbin").glob(f"{name}*")))
            return folder / name

        def start(name, ready, *args):
            log = folder / f"{name}.log"
            servers.enter_context(serving([program(name), *args], log, ready, daemon_env))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        sock = folder / "munge.sock"
        start("munged", sock.exists, "--foreground", "--force", f"--socket={sock}", *files)
        start("slurmctld", lambda: listens(ports[0]), "-D", "-i")

        def idle():
            return cluster.run("sinfo", "-h", "-p", "main", "-o", "%T").strip() == "idle"

        start("slurmd", idle, "-D", "-N", "node", "-d", program("slurmstepd"))
        servers.callback(cluster.clear)
        yield cluster
