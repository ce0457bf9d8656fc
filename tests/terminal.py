"""A real terminal for a test: a tmux server of its own."""

import shlex
import tempfile
from pathlib import Path

from harness import wait_until


class Terminal:
    def __init__(self, host, command, columns=100, rows=30):
        self.host = host
        # A socket's path must be short.
        self.folder = tempfile.TemporaryDirectory(prefix="migrun-tmux-")
        size = ("-x", columns, "-y", rows)
        self.tmux("new-session", "-d", *size, shlex.join(str(word) for word in command))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server", status=None)
        self.folder.cleanup()

    def tmux(self, *words, **options):
        socket = Path(self.folder.name) / "socket"
        env = {"LC_ALL": "C.UTF-8", "SHELL": "/bin/sh", "TMUX": None, "NO_COLOR": None}
        command = ["tmux", "-f", "/dev/null", "-S", socket, *words]
        return self.host.run(command, env=env, **options).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def wait_for(self, *texts):
        """Returns the screen once it holds all the texts."""
        screens = []

        def shown():
            screens[:] = [self.tmux("capture-pane", "-p")]
            return all(text in screens[0] for text in texts)

        try:
            wait_until(shown)
        except AssertionError:
            raise AssertionError(f"{texts} never showed on:\n{screens[0]}") from None
        return screens[0]
