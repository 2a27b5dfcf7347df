"""The databases and rewritten documents that cachetop reads."""

from cachetop.collectors.formats import cline, openclaw, opencode_1, opencode_2
from cachetop.collectors.formats.whole_files import DatabaseFormat, DocumentFormat

DATABASES: tuple[DatabaseFormat, ...] = (opencode_1.FORMAT, opencode_2.FORMAT, openclaw.FORMAT)
DOCUMENTS: tuple[DocumentFormat, ...] = (cline.FORMAT,)
