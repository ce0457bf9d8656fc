"""Running Python, with the checkout's package and the built library, on a machine."""

import json
import os
import sys
import textwrap
from pathlib import Path

from harness import BUILD, ROOT

HERE = Path(__file__).resolve().parent
SEVEN = "a100-40gb=1g.5gb:7"
UNEQUAL = "h100=3g.40gb,2g.20gb,1g.10gb"
HYBRID = "a100-40gb=3g.20gb,1g.5gb a100-40gb"

# What every snippet can use: show() is its answer, and raised() tells what a call raises.
PRELUDE = """\
import json, os, sys, warnings
import migrun

def show(value):
    print(json.dumps(value, default=lambda record: record.as_dict()), flush=True)

def raised(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

"""


def environment(*stand_ins, **more):
    folders = [ROOT / "python", *(HERE / "stand_ins" / name for name in stand_ins)]
    return {"MIGRUN_PREFIX": BUILD, "PYTHONPATH": os.pathsep.join(map(str, folders)), **more}


def script(machine, code):
    """The command that runs a snippet. It is a file, so that spawned children can import it."""
    path = machine.folder / f"snippet{len(list(machine.folder.glob('snippet*')))}.py"
    path.write_text(PRELUDE + textwrap.dedent(code))
    return [sys.executable, path]


def answer(machine, code, *stand_ins, **env):
    """Runs a snippet to its end, and returns what it showed."""
    return json.loads(machine.run(script(machine, code), env=environment(*stand_ins, **env)).stdout)


def start(machine, code, **options):
    return machine.start(script(machine, code), env=environment(), **options)


def heard(process):
    """The next thing that a started snippet shows."""
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return json.loads(line)


def holders(machine):
    """The holder's pid for each leased UUID, as the command sees it."""
    return {d["uuid"]: d["lease"]["pid"] for d in machine.devices() if d["lease"]}


def two_sockets(folder):
    """An hwloc file: CPUs 0-15 and 16-31, each with a card, an RDMA adapter and its interface."""
    numbers = iter(range(1, 1000))

    def node(kind, inside="", cpus=None, numa=None, **attributes):
        if cpus is not None:
            mask, nodes = hex(sum(1 << cpu for cpu in cpus)), hex(numa)
            attributes.update(cpuset=mask, complete_cpuset=mask, nodeset=nodes)
            attributes.update(complete_nodeset=nodes)
        listed = "".join(f' {name}="{value}"' for name, value in attributes.items())
        return f'<object type="{kind}" gp_index="{next(numbers)}"{listed}>\n{inside}</object>\n'

    def socket(n):
        cpus, numa, bus = range(16 * n, 16 * n + 16), 1 << n, f"0000:{n + 1}"
        cores = [
            node("Core", node("PU", "", [cpu], numa, os_index=cpu), [cpu], numa, os_index=cpu)
            for cpu in cpus
        ]
        ports = node("OSDev", name=f"mlx5_{n}", osdev_type=3)
        ports += node("OSDev", name=f"ib{n}", osdev_type=2)
        card = node("PCIDev", pci_busid=f"{bus}2:00.0", pci_type="0302 [10de:20b0] [10de:134f] a1")
        nic = node(
            "PCIDev", ports, pci_busid=f"{bus}3:00.0", pci_type="0207 [15b3:101b] [15b3:0007] 00"
        )
        bridge = node(
            "Bridge", card + nic, bridge_type="0-1", depth=0, bridge_pci=f"0000:[{n + 1}0-{n + 1}f]"
        )
        memory = node("NUMANode", "", cpus, numa, os_index=n, local_memory=1 << 36)
        return node("Package", memory + "".join(cores) + bridge, cpus, numa, os_index=n)

    machine = node(
        "Machine",
        socket(0) + socket(1),
        range(32),
        3,
        allowed_cpuset="0xffffffff",
        allowed_nodeset="0x3",
    )
    path = folder / "two-sockets.xml"
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
        f'<topology version="2.0">\n{machine}</topology>\n'
    )
    return path


TWO_SOCKET_OPTIONS = ("--pci", "0000:12:00.0,0000:22:00.0", "--cpus", "0-15/16-31")
