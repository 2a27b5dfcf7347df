"""Runs an agent as a person does, in tmux, which knows what is on the screen however it was drawn."""

import subprocess
import time

_PATIENCE_SECONDS = 120


def screen_once_it_shows(text, command, folder, variables):
    """Quits the agent then, and waits until it has gone, so that its logs are whole."""

    def tmux(*words):
        own_server = ["tmux", "-u", "-f", "/dev/null", "-S", folder.with_name("tmux")]
        return subprocess.run([*own_server, *words], cwd=folder, env=variables, capture_output=True, encoding="utf-8")

    deadline = time.monotonic() + _PATIENCE_SECONDS
    tmux("new-session", "-d", "-x", "200", "-y", "50", *command).check_returncode()
    try:
        while text not in (screen := tmux("capture-pane", "-p", "-J").stdout):
            assert time.monotonic() < deadline, f"{text!r} is not in: {screen}"
            time.sleep(0.2)
        while tmux("send-keys", "C-c").returncode == 0:
            assert time.monotonic() < deadline, "the agent does not quit"
            time.sleep(0.2)
        return screen
    finally:
        tmux("kill-server")
