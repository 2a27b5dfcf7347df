"""`cachetop guard`."""

import os
import threading
import time

import click

from cachetop.app.agent_input import sent_on_stdin
from cachetop.app.output.lines import json_text, show, warn
from cachetop.cycles import without_cycle_search
from cachetop.errors import CachetopError, internal_error

LONGEST_WAIT_SECONDS = 3.0
"""After so long the prompt goes. It is several times what a hold takes, and less than the plugin's own timeout."""


# To Claude Code, exit status 2 means "block", so not even a wrong option may give it.
@click.command("guard", context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def command() -> None:
    """Hold a prompt once if it would rewrite a cold, costly context.

    This is a UserPromptSubmit hook for Claude Code, and takes its JSON on standard input. It always exits 0.
    """
    deadline = threading.Timer(LONGEST_WAIT_SECONDS, os._exit, (0,))
    deadline.start()
    try:
        with without_cycle_search():
            from cachetop.app.guarding import reason_to_hold

            reason = reason_to_hold(sent_on_stdin(LONGEST_WAIT_SECONDS), time.time())
    except Exception as error:
        is_plain = isinstance(error, CachetopError | OSError | ValueError)
        warn(f"the prompt was let through: {error if is_plain else internal_error(error)}")
        return
    finally:
        deadline.cancel()
    if reason:
        show(json_text({"decision": "block", "reason": reason}))
