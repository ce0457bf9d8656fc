"""Man pages, completion and the reference, which the build writes from the commands' tables."""

import re

import pytest
from harness import BUILD, ROOT
from terminal import Terminal

MANUAL = BUILD / "manual"


def command_paths(host, path=()):
    text = host.migrun(*path, "--help").stdout
    yield path, text
    listed = re.search(r"^Commands:\n((?:  .*\n)+)", text, re.M)
    for name in re.findall(r"^  (\S+)", listed[1], re.M) if listed else []:
        yield from command_paths(host, (*path, name))


def render(host, page):
    done = host.run(["man", "--warnings=w", "-l", page], env={"MANWIDTH": 200, "LC_ALL": "C.UTF-8"})
    assert done.stderr == ""
    return done.stdout


def test_the_reference_is_current():
    written = (MANUAL / "reference.md").read_text()
    assert (ROOT / "docs" / "reference.md").read_text() == written, "run packaging/update-reference"


def test_every_command_has_a_page_with_its_options_and_examples(host):
    paths = dict(command_paths(host))
    assert ("slurm", "gres") in paths
    for path, text in paths.items():
        page = render(host, MANUAL / "man1" / f"{'-'.join(('migrun', *path))}.1")
        options = re.findall(r"^  (?:-\w, |    )(--[\w-]+)", text, re.M)
        examples = re.findall(r"^  (\S.*)", text.partition("\nExamples:\n")[2], re.M)
        assert [item for item in options + examples if item not in page] == []


def test_the_library_page_names_real_functions(host):
    header = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    names = re.findall(r"(migrun_\w+)\(\)", render(host, ROOT / "man" / "libmigrun.3"))
    assert len(names) > 10
    assert [name for name in names if f"{name}(" not in header] == []


@pytest.fixture
def files(host):
    (host.folder / "some file.txt").touch()
    (host.folder / "folder").mkdir()


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("m", ["map", "metrics"]),
        ("help slurm g", ["gres"]),
        ("nonsense -", []),
        ("top --o", ["--once"]),
        ("list --kind ", ["mig", "gpu", "all"]),
        ("list --kind =", ["mig", "gpu", "all"]),
        ("list --kind = m", ["mig"]),
        ("list --min-memory ", []),
        ("run -d 0 : 2 --no-w", ["--no-wait"]),
        ("metrics --write so", ["some file.txt"]),
        ("map --state ", ["folder"]),
        ("run -- mkdi", ["mkdir"]),
        ("run -d 0 mkdi", ["mkdir"]),
        ("run cat --no-w", []),
        ("sim h100 -- cat so", ["some file.txt"]),
    ],
)
def test_bash(host, files, words, offered):
    script = """
        set -u; . "$0"
        COMP_WORDS=(migrun "$@") COMP_CWORD=$#
        _migrun; printf '%s\\n' "${COMPREPLY[@]}"
    """
    done = host.run(["bash", "-c", script, MANUAL / "migrun.bash", *words.split(" ")])
    assert (set(done.stdout.splitlines()) - {""}, done.stderr) == (set(offered), "")


def test_zsh(host, files):
    with Terminal(host, ["zsh", "-f"], 150, 80) as terminal:
        terminal.press(f"fpath+={MANUAL}; autoload compinit; compinit -uD; PS1=ready:", "Enter")
        for typed, completed in [
            ("slurm gr", "slurm gres"),
            ("list --kind m", "list --kind mig"),
            ("metrics --write so", r"metrics --write some\ file.txt"),
            ("each --restart on", "each --restart on-failure"),
            ("map -d 0:2 -- mkdi", "map -d 0:2 -- mkdir"),
            ("run cat so", r"run cat some\ file.txt"),
        ]:
            terminal.press("C-u", f"migrun {typed}", "Tab")
            terminal.wait_for(f"ready:migrun {completed}")
        terminal.press("C-u", "migrun top --", "Tab")
        terminal.wait_for("print one frame and exit")
