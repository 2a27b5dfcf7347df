from aider.coders import Coder
from aider.io import InputOutput
from aider.models import Model

import cachetop


def new_coder():
    return Coder.create(Model("claude-sonnet-4-5"), io=InputOutput(pretty=False, yes=True), use_git=False)


coder = cachetop.watch(new_coder())

new_coder().run("Hello")
coder.run("Hello")  # the call
