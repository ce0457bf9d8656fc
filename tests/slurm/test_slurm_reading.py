"""slurm.conf and gres.conf as sites write them, and as they get them wrong."""

import pytest
from harness import cap_memory
from slurm_files import check, configure

SLURM_CONF = """\
# A comment, and a line that sets two things
ClusterName=Alpha  slurmctldhost=head(10.0.0.1)
grestypes = gpu,shard,mps,nic   # a comment after a value
JobCompPass=a\\#b
INCLUDE %c/nodes.conf
PartitionName=all Nodes=ALL Default=YES
"""
NODES = """\
NodeName=DEFAULT Gres=gpu:wrong:1 Sockets=2
NodeName=login,cpu[001-999] Gres="" Features="a b"
nodename=default \\
    GRES=GPU:Big:2(S:0,1),nic:no_consume:4K,\\
gpu:small:1,shard:8,gpu:small:1   # continued
NodeName=rack[1-4]n[01-16,20] NodeHostname=host[1-68] Weight+=1
"""
GRES_CONF = """\
AutoDetect=nvml
NodeName=cpu[001-999] Name=gpu Type=big File=/dev/nvidia7
NodeName=rack[1-4]n[01-20] AutoDetect=off
nodename=rack2n[01-08] NAME=gpu type=BIG files=/dev/nvidia[3,0]
Include more.conf
Name=shard Count=8 File=/dev/nvidia[0-3]
Name=nic Count=4K Flags=CountOnly
"""


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", " \r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().replace("  ", "\t").encode() + b"\n\n# caf\xe9",
    ],
    ids=["plain", "windows", "utf-16", "tabs-latin-1"],
)
def test_a_sites_files(sim, tmp_path, save):
    (tmp_path / "etc/alpha").mkdir(parents=True)
    for name, text in {
        "slurm.conf": SLURM_CONF,
        "alpha/nodes.conf": NODES,
        "gres.conf": GRES_CONF,
        "more.conf": "Name=gpu Type=small File=/dev/nvidia2,/dev/nvidia1 Count=2\n",
    }.items():
        (tmp_path / "etc" / name).write_bytes(save(text))
    machine = sim("4xv100")
    for name in "rack2n03", "host20":
        report = check(machine, "--slurm-conf=etc/slurm.conf", "--node", name)
        assert (report["node"], report["autodetect"]) == ("rack2n03", "off")
        assert [device["position"] for device in report["devices"]] == [1, 3, 2, 0]


def refusal(host, *flags, **options):
    words = ["--slurm-conf=slurm.conf", "--node=n1", "--slurm-version=24.05", *flags]
    return host.migrun("slurm", "check", *words, status=2, **options).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Name=gpu File=/dev/nvidia0, /dev/nvidia1", "Key=Value"),
        ('Name=gpu Type="a', "quotation mark"),
        ("Name=gpu\u00a0File=/dev/nvidia0", "no-break space"),
        ("Name=gpu Type= File=/dev/nvidia0", "Type= needs one value"),
        ('NodeName="n1 Name=gpu" Name=gpu', "not a list"),
        ("Name=gpu Fiel=/dev/nvidia0", "did you mean File?"),
        ("Name=gpu File=/dev/nvidia0 UniqueId=MIG-1", "cannot hold a UUID"),
        ("Name=gpu NodeName=n1", "must come first"),
        ("Type=a Name=gpu", "must start with"),
        ("NodeName=n1 Type=a", "lacks Name="),
        ("NodeName=other[1- Name=gpu", "not a list"),
        ("Name=gpu File=/dev/nvidia[3-0]", "not a list"),
        ("Name=gpu File=/a MultipleFiles=/b,/c", "keep one"),
        ("Name=gpu MultipleFiles=/a", "one file"),
        ("Name=gpu File=/dev/nvidia[0-3] Count=2", "4 devices"),
        ("Name=shard Count=many", "not a number"),
        ("AutoDetect=yes", "unknown"),
        ("Include absent.conf", "absent.conf: No such file"),
        ("Include .", "not a regular file"),
        ("Include gres.conf", "loop"),
        ("Include %c.conf", "ClusterName"),
    ],
)
def test_a_bad_line_is_named(host, line, cause):
    configure(host, "gpu:1", f"# one\nName=nic \\\n  Count=1\n{line}\n")
    message = refusal(host)
    assert "gres.conf:4: " in message and cause in message


@pytest.mark.parametrize(
    ("gres", "extra", "cause"),
    [
        ("gpu:a:4x", "", "slurm.conf:2: '4x' is not a count"),
        ("gpu:1g.10gb", "", "slurm.conf:2: '1g.10gb' is not a count"),
        ("gpu:-1", "", "slurm.conf:2: '-1' is not a count"),
        ("gpu:1 Sockets=two", "", "slurm.conf:2: Sockets=two"),
        ("gpu:1", "NodeName=n[0-9]", "slurm.conf:3: node n1 is already defined at slurm.conf:2"),
        ("gpu:1", "\x1b[2Jwords", "slurm.conf:3: expected Key=Value at '\\x1b"),
    ],
)
def test_a_bad_slurm_conf_is_named(host, gres, extra, cause):
    configure(host, gres, "", extra)
    assert cause in refusal(host)


def test_what_is_not_there(host):
    assert "slurm.conf" in refusal(host)
    configure(host, "gpu:1", "")
    assert "no NodeName= line for n2" in refusal(host, "--node=n2")
    assert "other.conf" in refusal(host, "--gres-conf=other.conf")


def test_a_loop_through_a_link(host, tmp_path):
    configure(host, "gpu:1", "", "Include a.conf")
    (tmp_path / "a.conf").write_text("\nInclude link.conf\n")
    (tmp_path / "link.conf").symlink_to("slurm.conf")
    assert "a.conf:2: Include loop: slurm.conf" in refusal(host)


@pytest.mark.plain_build
def test_limits(sim, tmp_path):
    machine = sim("v100")

    def limit(gres="gpu:1", gres_conf="", extra=""):
        configure(machine, gres, gres_conf, extra)
        return refusal(machine, preexec_fn=cap_memory)

    assert "4096 device files" in limit(gres_conf="Name=gpu File=/a[0-4000000000]b[0-4000000000]")
    assert "4096 GPUs" in limit(gres="gpu:4T")
    assert "64 MiB" in refusal(machine, "--gres-conf=/dev/stdin", input="#\n" * (33 << 20))

    for level in range(70):
        (tmp_path / f"deep{level}").write_text(f"Include deep{level + 1}\n")
        (tmp_path / f"wide{level}").write_text(f"Include wide{level + 1}\n" * 9 * (level < 20))
    assert "64 levels" in limit(extra="Include deep0")
    assert "4096 included files" in limit(extra="Include wide0")
    (tmp_path / "large").write_text(("#" * 1023 + "\n") * 1024)
    assert "64 MiB" in limit(extra="Include large\n" * 65)


def test_a_huge_host_list_is_not_expanded(sim):
    machine = sim("v100")
    configure(machine, extra="NodeName=a[0-4000000000]b[0-4000000000]")
    assert check(machine)["matches"]
