"""A real Slurm of one node with two stand-in GPUs. It needs root, and lives in a network of its own, on loopback."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path


def can_start():
    return os.geteuid() == 0 and all(map(shutil.which, ("slurmctld", "slurmd", "munged", "ip")))


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


class Cluster:
    def __init__(self, folder):
        self.enter = ["nsenter", f"--net=/run/netns/{folder.name}", "env", f"SLURM_CONF={folder}/slurm.conf"]

    def ask(self, *command):
        return subprocess.run([*self.enter, *command], capture_output=True, text=True).stdout

    def jobs(self):
        """The controller's record of every job."""
        lines = self.ask("scontrol", "--oneliner", "show", "job").splitlines()
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if line.startswith("JobId")]

    def start_controller(self):
        self.controller = subprocess.Popen([*self.enter, "slurmctld", "-D"], stdin=subprocess.DEVNULL)

    def stop_controller(self):
        self.controller.terminate()
        self.controller.wait()

    def preempt(self):
        """Take both GPUs for a moment, from a partition whose jobs cancel those of the others."""
        self.ask("sbatch", "--partition=urgent", "--gpus=2", "--mem=1", "--output=/dev/null", "--wrap=true")


def _configure(folder):
    node = socket.gethostname().partition(".")[0]
    for number in (0, 1):
        os.mknod(folder / f"card{number}", 0o20600, os.makedev(1, 3 + 2 * number))
    (folder / "gres.conf").write_text(f"Name=gpu Type=standin File={folder}/card[0-1]\n")
    settings = {
        "ClusterName": "faceaudit",
        "SlurmctldHost": f"{node}(127.0.0.1)",
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge",
        **dict.fromkeys(("StateSaveLocation", "SlurmdSpoolDir"), folder),
        **{f"{daemon}PidFile": folder / f"{daemon}.pid" for daemon in ("Slurmctld", "Slurmd")},
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",
        "MailProg": shutil.which("true"),
        "MinJobAge": 3600,
        "KillWait": 2,
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        "GresTypes": "gpu",
        "NodeName": f"{node} NodeAddr=127.0.0.1 CPUs=16 RealMemory=200000 Gres=gpu:standin:2",
    }
    partitions = [f"PartitionName={name} Nodes={node}" for name in ("cpu Default=YES", "gpu", "urgent PriorityTier=2")]
    (folder / "slurm.conf").write_text(
        "\n".join([*(f"{key}={value}" for key, value in settings.items()), *partitions, ""])
    )


@contextmanager
def cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        folder.chmod(0o755)
        _configure(folder)
        subprocess.run(["ip", "netns", "add", folder.name], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", folder.name])
        # Name look-ups count an IPv4 network as present only if it has an address besides 127.0.0.1.
        for step in ("link set lo up", "address add 127.0.0.2/8 dev lo"):
            subprocess.run(["ip", "-n", folder.name, *step.split()], check=True)
        slurm = Cluster(folder)

        def start(*command):
            daemon = subprocess.Popen([*slurm.enter, *command], stdin=subprocess.DEVNULL)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        subprocess.run(["mungekey", f"--keyfile={folder}/key"], check=True)
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--origin=127.0.0.1", f"--socket={folder}/munge", *files)
        wait_for((folder / "munge").exists)
        slurm.start_controller()
        stack.callback(slurm.stop_controller)
        # Inside a job, Snakemake calls srun without SLURM_CONF, so the node sees our folder as /etc/slurm.
        Path("/etc/slurm").mkdir(exist_ok=True)
        start("unshare", "--mount", "sh", "-c", f"mount --bind {folder} /etc/slurm && exec slurmd -D")
        stack.callback(slurm.ask, "scancel", "--user=root")
        wait_for(lambda: set(slurm.ask("sinfo", "--noheader", "--format=%t").split()) == {"idle"})
        yield slurm
