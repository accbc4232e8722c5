"""A laptop and a lab's machines as Linux namespaces, on a network with no way out.

Each has its own processes, since `ray stop` kills by name, and its own /tmp with its home in it.
"""

import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

HOME = "/tmp/home"
_GATEWAY = "192.0.2.1"
_BOOT = """
mount --bind "$0/passwd" /etc/passwd
mount --bind "$0/resolv.conf" /etc/resolv.conf
mount --bind -o ro "$1" "$0/libraries"
mount -t tmpfs tmpfs /run && mkdir /run/sshd
mount -t tmpfs tmpfs /dev/shm
mount --rbind "$0" /tmp
ip link set lo up
echo up
while :; do sleep 1000 & wait; done
"""


@dataclass
class Host:
    address: str
    home: Path  # as this process sees it
    init: psutil.Process

    def command(self, script):
        enter = ["nsenter", f"--target={self.init.pid}", "--net", "--pid", "--mount"]
        path = f"PATH=/tmp/bin:{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin:/usr/sbin:/sbin"
        return [*enter, "env", "-i", f"HOME={HOME}", path, "TERM=xterm", "bash", "-ec", f"cd; {script}"]

    def run(self, script):
        done = subprocess.run(
            self.command(script), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def runs(self, program):
        return program in self.run("ps -eo comm=").split()

    def borrow_libraries(self, environment):
        """There is no index to install from, so pip finds this checkout's versions already in place."""
        self.run(f"python3 -m venv --without-pip {environment}")
        self.run(f"echo /tmp/libraries > $(echo {environment}/lib/*/site-packages)/borrowed.pth")
        for name in ("pip", "ray", "mlflow"):
            script = Path(sys.prefix, "bin", name).read_text().partition("\nimport")[2]
            (target := self.home / environment / "bin" / name).write_text(
                f"#!{HOME}/{environment}/bin/python\nimport{script}"
            )
            target.chmod(0o755)


@contextmanager
def _booted(root, address):
    for folder in ("home/.ssh", "home/.config/pip", "libraries"):
        (root / folder).mkdir(parents=True)
    root.chmod(0o1777)
    (root / "resolv.conf").touch()
    (root / "passwd").write_text(f"root:x:0:0::{HOME}:/bin/bash\nsshd:x:100:65534::/run/sshd:/bin/false\n")
    (root / "home/.bashrc").write_text(f"PATH={Path(sys.base_prefix, 'bin')}:$PATH\n")
    # pip reads the second setting the other way round.
    (root / "home/.config/pip/pip.conf").write_text(
        "[install]\nno-index = true\nno-build-isolation = false\n"
    )
    apart = ["unshare", "--net", "--pid", "--mount", "--mount-proc", "--fork", "--kill-child"]
    command = [*apart, "bash", "-ec", _BOOT, root, sysconfig.get_path("purelib")]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as outer:
        try:
            assert outer.stdout.readline() == "up\n"
            yield Host(address, root / "home", outer.children()[0])
        finally:
            outer.kill()


@contextmanager
def lab(folder, machines):
    """Yields the laptop, whose key ~/.ssh/promptsweep opens the machines, and then the machines."""
    missing = [name for name in ("/usr/sbin/sshd", "rsync", "tmux", "ip") if not shutil.which(name)]
    assert not missing, f"Install {', '.join(missing)} first."
    with ExitStack() as stack:
        laptop = stack.enter_context(_booted(folder / "laptop", _GATEWAY))
        laptop.run(f"ip link add lan type bridge; ip addr add {_GATEWAY}/24 dev lan; ip link set lan up")
        laptop.run("ssh-keygen -q -t ed25519 -N '' -f .ssh/promptsweep")
        laptop.borrow_libraries("env")
        hosts = [laptop]
        for n in range(machines):
            host = stack.enter_context(_booted(folder / f"machine{n}", f"192.0.2.{10 + n}"))
            cable = f"link add port{n} netns {laptop.init.pid} type veth peer eth0 netns {host.init.pid}"
            subprocess.run(["ip", *cable.split()], check=True)
            laptop.run(f"ip link set port{n} master lan up")
            host.run(f"ip addr add {host.address}/24 dev eth0; ip link set eth0 up")
            host.run(f"ip route add default via {_GATEWAY}")  # Ray learns its own address from the route
            shutil.copy(laptop.home / ".ssh/promptsweep.pub", host.home / ".ssh/authorized_keys")
            host.run("ssh-keygen -q -t ed25519 -N '' -f /tmp/host_key")
            host.run("/usr/sbin/sshd -f /dev/null -h /tmp/host_key -o StrictModes=no -o UsePAM=yes")
            host.borrow_libraries(".promptsweep/env")
            hosts.append(host)
        yield hosts
