"""Hides `cachetop run`'s proxies from a Python that is hooked, and keeps them for the programs that it starts.

A base URL changes how frameworks behave: LangChain, for one, stops asking OpenAI for a stream's usage.
"""

import os
import subprocess
from collections.abc import Mapping
from functools import wraps
from typing import Any

from cachetop.collectors.capture.spool.run_plan import VARIABLE


def hide_proxies(variables: Mapping[str, tuple[str | None, str]]) -> None:
    """`variables` gives each one's own value and its value under the run."""
    for name, (own, proxied) in variables.items():
        if os.environ.get(name) == proxied:
            if own is None:
                del os.environ[name]
            else:
                os.environ[name] = own
            os.putenv(name, proxied)  # What a child inherits, which `os.environ` does not follow.

    def with_proxies(environment: Any) -> Any:
        if not isinstance(environment, Mapping) or VARIABLE not in environment:
            return environment
        unchanged = {name: proxied for name, (own, proxied) in variables.items() if environment.get(name) == own}
        return {**environment, **unchanged}

    popen, execve = subprocess.Popen.__init__, os.execve

    @wraps(popen)
    def popen_with_proxies(self: Any, *args: Any, **options: Any) -> None:
        if "env" in options:
            options["env"] = with_proxies(options["env"])
        popen(self, *args, **options)

    @wraps(execve)
    def execve_with_proxies(path: Any, argv: Any, env: Any) -> Any:
        return execve(path, argv, with_proxies(env))

    subprocess.Popen.__init__ = popen_with_proxies  # type: ignore[method-assign]
    os.execve = execve_with_proxies
