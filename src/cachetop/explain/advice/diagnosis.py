"""A diagnosis: why a request missed and what to do about it. Every command and view shows this one shape."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.verdict import BREAKPOINT_CAUSES, TENANT_BLEED, TTL_PATH, Finding
from cachetop.domain.causes.changes import is_doubtful
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Whose
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.causes import fix_for, label, subject

if TYPE_CHECKING:
    from cachetop.explain.savings.predictions import Prediction

PRUNED = "Its requests have just been pruned from the history."
_OWN_KEYS = re.compile(r"(\.(?:input_schema|inputSchema|parameters|input|args|json|response))\.\S.*", re.DOTALL)
_SERVER_NAME = re.compile(r"MCP server `[^`]*`")
_FILE_NAME = re.compile(r"\S+\.md(?= was edited)")
_NO_FINDING = Finding("unexplained")


class Diagnosis(Struct, frozen=True, kw_only=True):
    """Any string in it may hold logged text."""

    label: str
    """A few words for a row, such as `timestamp in system[0]`."""
    fix: str
    """What to do, for whoever made the call."""
    whose: Whose = "yours"
    finding: Finding | None = None
    """The cause. None for tenant bleed, which is a problem and no miss."""
    second: Finding | None = None
    """Another cause that would have lost the tokens by itself."""
    first_fix: str | None = None
    """Where there is a second cause, the fix for the first alone."""
    prediction: "Prediction | None" = None

    def with_prediction(self, prediction: "Prediction | None") -> "Diagnosis":
        """With the change that a replay chose on all the problem's misses, in place of what this one suggests.

        A second cause stays in the advice only if the replay bears it out, and has no change for it.
        """
        if prediction is None:
            return self
        if self.second and not prediction.is_enough:
            caveat = "; ".join(filter(None, ("for the first cause alone", prediction.caveat)))
            return replace(self, prediction=replace(prediction, caveat=caveat, leave_it=None))
        fix = prediction.leave_it or prediction.advice or self.first_fix or self.fix
        return replace(self, prediction=prediction, fix=fix)

    def redacted(self) -> "Diagnosis":
        """With no name that comes from a prompt."""
        finding, second = (
            each and replace(each, path=each.path and redacted_path(each.path)) for each in (self.finding, self.second)
        )
        label, fix = self.redact(self.label), self.redact(self.fix)
        return replace(self, label=label, fix=fix, first_fix=None, finding=finding, second=second)

    def redact(self, sentence: str) -> str:
        """A sentence about this diagnosis, without the user's own keys in its paths, or names of servers and files."""
        for finding in (self.finding, self.second, *(self.prediction.findings if self.prediction else ())):
            if finding and finding.path:
                sentence = sentence.replace(finding.path, redacted_path(finding.path))
        sentence = _FILE_NAME.sub("An instruction file", sentence)
        return _SERVER_NAME.sub("An MCP server", sentence).replace("and An MCP", "and an MCP")


def redacted_path(path: str) -> str:
    """A path that stops before the keys of a tool's schema or arguments, which are the user's own words."""
    return _OWN_KEYS.sub(r"\1", path)


def diagnose(case: Case) -> Diagnosis | None:
    """None for a request that lost nothing and read no other tenant's prefix."""
    if (finding := case.finding) is None:
        return diagnose_bleed(case) if case.record.bleed_from else None
    second, (whose, fix) = _second_cause(case, finding), fix_for(finding.cause, case, finding)
    first_fix = fix if second else None
    if second and (second_fix := fix_for(second.cause, case, second)[1]) != fix:
        alone = subject(second)
        fix = f"{fix} That alone is not enough, since {alone[0].lower()}{alone[1:]} also loses them. {second_fix}"
    name = label(finding.cause, finding.kind, finding.path)
    return Diagnosis(label=name, fix=fix, whose=whose, finding=finding, second=second, first_fix=first_fix)


def diagnose_bleed(case: Case) -> Diagnosis:
    """For a request that read a prefix which only another tenant had sent, whether or not it also missed."""
    return Diagnosis(label=label(TENANT_BLEED, None, None), fix=fix_for(TENANT_BLEED, case, _NO_FINDING)[1])


def _second_cause(case: Case, first: Finding) -> Finding | None:
    """Expiry if it applies, since no change of bytes gets round it. Else the next cause that is certain."""
    if first.cause in (UNCERTAIN_CAUSE, "compaction"):
        return None
    if expiry := next((each for each in case.others if each.cause == "ttl_expired"), None):
        return expiry
    # What follows a misplaced breakpoint is its symptom, and an agent changes much at once with its model.
    if first.cause in BREAKPOINT_CAUSES or (case.agent and first.cause != "ttl_expired"):
        return None
    certain = (each for each in case.others if each.cause != UNCERTAIN_CAUSE and not is_doubtful(each))
    # Images come and go with an edit of the history, and an expired entry has no TTL to be raised.
    return next((each for each in certain if each.path not in ("images", TTL_PATH)), None)
