"""Each sample is a small program. A comment `<- KIND` marks every line that must be reported, and no other."""

import re
from pathlib import Path

import pytest

from cachetop.audit.findings import audit

SAMPLES = Path(__file__).parent / "samples"
SUFFIXES = {"python": ".py", "typescript": ".ts"}


def samples():
    for path in sorted(SAMPLES.iterdir()):
        for sample in re.split(r"^=== ", path.read_text(), flags=re.MULTILINE)[1:]:
            title, _, source = sample.partition("\n")
            yield pytest.param(SUFFIXES[path.stem.partition("-")[0]], source, id=f"{path.stem}: {title}")


@pytest.mark.parametrize(("suffix", "source"), list(samples()))
def test_sample(tmp_path, suffix, source):
    path = tmp_path / f"program{suffix}"
    path.write_text(source)
    lines = enumerate(source.split("\n"), start=1)
    marked = [(number, mark[1]) for number, line in lines if (mark := re.search(r"<- (\w+)", line))]
    assert [(finding.line, finding.kind.name) for finding in audit(path)] == marked
