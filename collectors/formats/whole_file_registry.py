"""The databases and rewritten documents that cachetop reads."""

from cachetop.collectors.formats.agents import openclaw
from cachetop.collectors.formats.agents.cline import tasks as cline
from cachetop.collectors.formats.agents.opencode import version_1 as opencode_1
from cachetop.collectors.formats.agents.opencode import version_2 as opencode_2
from cachetop.collectors.formats.common.whole_files import DatabaseFormat, DocumentFormat

DATABASES: tuple[DatabaseFormat, ...] = (opencode_1.FORMAT, opencode_2.FORMAT, openclaw.FORMAT)
DOCUMENTS: tuple[DocumentFormat, ...] = (cline.FORMAT,)
