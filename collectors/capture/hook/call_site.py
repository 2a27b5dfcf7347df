"""Finds the line of the program's own code that made a call, and the framework that it went through."""

import os
import sys
import threading
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

STARTED_AT = "_cachetop_started_at"
"""The attribute in which a task keeps the line that started it."""
pool_job = threading.local()
"""Its `started_at` is the line that submitted the job that this thread is running."""

FRAMEWORKS = {
    "langchain": "langchain", "langgraph": "langchain", "pydantic_ai": "pydantic_ai", "agents": "agents",
    "litellm": "litellm", "strands": "strands", "botocore": "boto3", "google.genai": "google.genai",
    "llama_index": "llama_index", "dspy": "dspy", "crewai": "crewai", "agno": "agno", "smolagents": "smolagents",
    "litellm.proxy": "litellm_proxy", "aider": "aider", "llm": "llm",
}  # fmt: skip
"""By package, the name under which advice knows a framework or an application."""
_APPLICATIONS = frozenset({"aider", "llm"})
"""Each is a whole program, so the calling line may be one of its own."""
_TELLTALES = {"agents": "agents.model_settings", "llm": "llm.hookspecs"}
"""A program may well have its own `agents` or `llm`. The real one is installed, and has loaded this module."""
CLIENTS = frozenset({"anthropic", "openai", "httpx", "httpx2", "aiohttp", "requests", "urllib3", "websockets"})
_LIBRARIES = frozenset({*CLIENTS, "cachetop", "anyio", "uvloop", "tenacity", "backoff", "wrapt"})
"""Like the frameworks, never the program's own, even where they are not in `site-packages`."""
_WRAPPERS = frozenset({
    "opentelemetry", "openinference", "ddtrace", "sentry_sdk", "langsmith", "pydantic_graph",
    "fastapi", "starlette", "uvicorn", "__main__",
})  # fmt: skip
"""No part of the program where they are installed."""
_OF_PYTHON = (os.path.dirname(os.__file__) + os.sep, os.path.join(sys.prefix, "bin") + os.sep)  # noqa: PTH118, PTH120


class Module(NamedTuple):
    """What is known of the module that a frame runs in."""

    package: str
    is_own: bool
    """It is outside Python and outside the installed packages."""
    is_library: bool
    """It is known to be no part of the program, as an installed package may be."""
    framework: str | None


_modules: dict[object, Module] = {}


def package_of(module_name: str) -> str:
    """The top-level package, with LangChain's many packages as one."""
    first, _, rest = module_name.partition(".")
    if first == "google":
        return f"google.{rest.partition('.')[0]}"
    return "langchain" if first.startswith("langchain_") else first


def framework_of(module_name: str, file: str) -> str | None:
    """The framework or application that a module is part of."""
    package = package_of(module_name)
    if package in _TELLTALES and not (_is_installed(file) and _TELLTALES[package] in sys.modules):
        return None
    return FRAMEWORKS.get(".".join(module_name.split(".")[:2])) or FRAMEWORKS.get(package)


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def module_of(frame: FrameType) -> Module:
    names = frame.f_globals
    key = names.get("__file__") or names.get("__name__")
    if (module := _modules.get(key)) is None:
        name, file = str(names.get("__name__")), str(names.get("__file__", ""))
        package, framework, is_installed = package_of(name), framework_of(name, file), _is_installed(file)
        of_python = file.startswith(_OF_PYTHON) if file else package != "__main__"
        if framework:
            module = Module(package, False, package not in _APPLICATIONS, framework)
        else:
            is_library = package in _LIBRARIES or (package in _WRAPPERS if is_installed else of_python)
            module = Module(package, not (is_installed or is_library), is_library, None)
        _modules[key] = module
    return module


def own_line() -> str | None:
    """`file:line` of the innermost frame outside installed packages, in this task or job or in what started it."""
    task = _current_task()
    root = _root_frame(task)
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_event_loop(frame, task):
        if module_of(frame).is_own:
            return _line(frame)
        frame = None if frame is root else frame.f_back
    return _started_at(task)


def caller() -> tuple[str | None, str | None]:
    """The `file:line` that is making a model call now, and the outermost framework between it and the call.

    Where the whole program is an installed package, its line is the innermost one outside the known libraries.
    """
    task = _current_task()
    own = installed = framework = None
    below_sdk = True
    root = _root_frame(task)
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_event_loop(frame, task):
        module = module_of(frame)
        if module.is_own:
            own = own or frame
        elif not module.is_library:
            installed = installed or frame
        elif below_sdk and frame.f_code.co_name == "request" and module.package in ("anthropic", "openai"):
            own, installed, below_sdk = None, None, False  # Any code of the program's so far was its middleware.
        if own is None:
            framework = module.framework or framework
        frame = None if frame is root else frame.f_back
    return _line(own) if own else _started_at(task) or (installed and _line(installed)), framework


def _line(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _is_event_loop(frame: FrameType, task: Any) -> bool:
    """Above it is the line that started the loop, not the one that made the call."""
    if frame.f_code.co_name == "_run":
        return frame.f_globals.get("__name__") == "asyncio.events"
    return bool(task) and frame.f_code.co_name == "run" and frame.f_globals.get("__name__") == "asyncio.runners"


def _current_task() -> Any:
    if asyncio := sys.modules.get("asyncio"):
        with suppress(RuntimeError, AttributeError):  # No loop is running, or asyncio is still being imported.
            return asyncio.current_task()
    return None


def _root_frame(task: Any) -> FrameType | None:
    """Where a task's own frames end. uvloop has no frame of its own to show that."""
    return getattr(task.get_coro(), "cr_frame", None) if hasattr(task, STARTED_AT) else None


def _started_at(task: Any) -> str | None:
    return getattr(task, STARTED_AT, None) if task else getattr(pool_job, "started_at", None)
