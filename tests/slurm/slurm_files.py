"""Configurations and job environments for the Slurm tests."""

BALANCED = "3g.40gb,2g.20gb,1g.10gb:2"


def configure(machine, gres=None, gres_conf=None, extra="", flags=()):
    """Writes slurm.conf and gres.conf for a node n1: by default, what `slurm gres` advises."""
    if gres is None:
        gres = machine.json("slurm", "gres", *flags)["gres"]
    if gres_conf is None:
        gres_conf = machine.migrun("slurm", "gres", *flags).stdout
    conf = machine.folder / "slurm.conf"
    conf.write_text(f"GresTypes=gpu\nNodeName=n1 Gres={gres}\n{extra}\n")
    (machine.folder / "gres.conf").write_text(gres_conf)
    return {"SLURM_CONF": conf, "SLURMD_NODENAME": "n1"}


def positions(machine, *flags):
    """The UUIDs in the order of `slurm gres`."""
    return [device["uuid"] for device in machine.json("slurm", "gres", *flags)["devices"]]


def check(machine, *flags, version="24.05.3", status=0):
    words = ["--slurm-conf", "slurm.conf", "--node", "n1", "--slurm-version", version]
    return machine.json("slurm", "check", *words, *flags, status=status)


def findings(report, level="error"):
    """The first finding of each code at a level."""
    return {f["code"]: f for f in reversed(report["findings"]) if f["level"] == level}


def two_socket_topology(host):
    """hwloc's XML for 2 sockets of 2 NUMA nodes of 4 cores, whose threads are CPUs N and N+16.

    The card at 0000:01:00.0 is on NUMA node 1, that at 0000:02:00.0 on socket 1, and that at
    0000:03:00.0 on the machine as a whole.
    """

    def sets(cores):
        cpus = sum(1 << core | 1 << core + 16 for core in cores)
        nodes = sum({1 << core // 4 for core in cores})
        return (
            f'cpuset="{cpus:#010x}" complete_cpuset="{cpus:#010x}" '
            f'nodeset="{nodes:#010x}" complete_nodeset="{nodes:#010x}"'
        )

    def core(number):
        threads = "".join(
            f'<object type="PU" os_index="{cpu}" cpuset="{1 << cpu:#010x}" '
            f'complete_cpuset="{1 << cpu:#010x}" nodeset="{1 << number // 4:#010x}" '
            f'complete_nodeset="{1 << number // 4:#010x}"/>\n'
            for cpu in (number, number + 16)
        )
        return f'<object type="Core" os_index="{number}" {sets([number])}>\n{threads}</object>\n'

    def card(bus):
        return (
            f'<object type="PCIDev" pci_busid="0000:0{bus}:00.0" '
            'pci_type="0302 [10de:2330] [10de:16c1] a1"/>\n'
        )

    def numa(number):
        cores = range(4 * number, 4 * number + 4)
        memory = f'<object type="NUMANode" os_index="{number}" {sets(cores)}/>\n'
        inside = memory + "".join(map(core, cores)) + (card(1) if number == 1 else "")
        return f'<object type="Group" {sets(cores)}>\n{inside}</object>\n'

    def socket(number):
        inside = numa(2 * number) + numa(2 * number + 1) + (card(2) if number == 1 else "")
        cores = range(8 * number, 8 * number + 8)
        return f'<object type="Package" os_index="{number}" {sets(cores)}>\n{inside}</object>\n'

    path = host.folder / "topology.xml"
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n'
        f'<object type="Machine" os_index="0" {sets(range(16))} allowed_cpuset="0xffffffff" '
        f'allowed_nodeset="0x0000000f">\n{socket(0)}{socket(1)}{card(3)}</object>\n</topology>\n'
    )
    return str(path)


THREE_CARDS = ("--pci", "0000:01:00.0,0000:02:00.0,0000:03:00.0")
