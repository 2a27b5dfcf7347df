"""The made-up text that the demo's services send."""

import random
from collections.abc import Callable, Sequence

from cachetop.app.demo.provider import Json

SUPPORT_RULES = (
    "You are the support assistant of Larkspur Cycles, an online bicycle shop. Answer from the help articles below, "
    "in a friendly and brief way. Look up an order before you promise a date, and hand over to a person when a refund "
    "is above $500.\n\n"
)
SUPPORT_QUESTIONS = (
    "Where is my order? It was due on Tuesday.",
    "The left crank clicks on every turn. Is that covered?",
    "Can I change the frame size before it ships?",
    "I was charged twice for one helmet.",
    "How do I send back a tyre that does not fit?",
    "Thanks. How long will that take?",
)
AGENT_RULES = (
    "You are a coding agent in the repository of an online shop. Read before you edit, keep changes small, and run "
    "the tests after each one. The project's conventions follow.\n\n"
)
AGENT_TASKS = {
    "billing": {
        "Split the invoice module": "split-invoices",
        "Retry failed webhooks": "retry-webhooks",
        "Fix rounding of tax": "fix/tax-rounding",
    },
    "storefront": {"Add a size guide": "size-guide", "Speed up the search page": "main"},
}
"""For each project, the titles of its sessions with their branches."""
DELEGATION = ("Agent", {"subagent_type": "Explore", "description": "Find the callers"}, 2500)
SUBAGENT_RULES = "You search a repository for another agent. Read only, and report file names with line numbers.\n\n"
OPS_RULES = "You help the engineer on call. Check the dashboards and recent deploys before you suggest a cause.\n\n"
OPS_QUESTIONS = (
    "Why did checkout latency rise in the last ten minutes?",
    "Which deploy went out just before that?",
    "Are the workers short of memory?",
    "Open an issue with what we know so far.",
)
CONTRACT_RULES = "You review contracts for a buyer. Quote the clause that each answer rests on.\n\n"
CONTRACT_QUESTIONS = (
    "Who may end this agreement, and with how much notice?",
    "Is the supplier's liability capped?",
    "What happens to our data afterwards?",
    "List every fee that can rise without our consent.",
)
GRADER_RULES = "Grade the answer from 1 to 5 against the rubric below. Reply with the grade and one sentence.\n\n"
DIGEST_RULES = "Summarise this thread in three lines."

_PRODUCTS = ("road bike", "helmet", "wheel set", "child seat", "battery", "saddle", "gift card", "lock", "pannier")
_REQUESTS = ("Returning", "Repairing", "Exchanging", "Tracking", "Insuring", "Cancelling")
_NOUNS = ("invoice", "refund", "ledger", "payout", "customer", "coupon", "webhook", "receipt", "balance", "plan")
_VERBS = ("load", "settle", "validate", "round", "archive", "retry", "merge", "export")
_DUTIES = ("deliver the goods", "keep records", "give written notice", "insure the stock", "correct any defect")
_QUALITIES = ("accurate", "complete", "polite", "brief", "free of guesses", "true to its sources")
_MCP_TOOLS = {
    "github": "list_deployments get_commit search_code create_issue list_pull_requests get_workflow_run",
    "grafana": "query_metrics query_logs list_alerts get_dashboard list_incidents",
    "kubernetes": "list_pods describe_pod get_events top_nodes",
}


def _repeated(paragraph: Callable[[random.Random, int], str]) -> Callable[[random.Random, int], str]:
    """Turns a writer of one numbered paragraph into a writer of a text of at least a given size."""

    def text(chance: random.Random, size: int) -> str:
        parts: list[str] = []
        while size > 0:
            parts.append(paragraph(chance, len(parts) + 1))
            size -= len(parts[-1])
        return "".join(parts)

    return text


@_repeated
def help_articles(chance: random.Random, number: int) -> str:
    return (
        f"## {number}. {chance.choice(_REQUESTS)} a {chance.choice(_PRODUCTS)}\n"
        f"Ask for the order number first. The customer has {chance.choice((14, 30, 60))} days from delivery, and "
        f"the workshop answers within {chance.randint(2, 6)} working days. Postage is free when the fault is ours; "
        f"otherwise it costs ${chance.randint(4, 25)}, which is taken from the refund.\n\n"
    )


@_repeated
def source_code(chance: random.Random, number: int) -> str:
    verb, (noun, other) = chance.choice(_VERBS), chance.sample(_NOUNS, 2)
    return (
        f"def {verb}_{noun}(db: Session, {other}_id: int) -> {noun.title()}:\n"
        f"    {other} = db.get({other.title()}, {other}_id)\n"
        f"    if {other} is None or {other}.attempts > {chance.randint(2, 9)}:\n"
        f"        raise {other.title()}Error({other}_id)\n"
        f"    return {noun.title()}.from_{other}({other}, version={number})\n\n\n"
    )


def tool_use(chance: random.Random) -> tuple[str, Json, int]:
    """A tool's name and arguments, and the size of its result."""
    noun = chance.choice(_NOUNS)
    uses: list[tuple[str, Json, int]] = [
        ("Read", {"file_path": f"src/{noun}.py"}, chance.randint(1500, 7000)),
        ("Grep", {"pattern": f"{chance.choice(_VERBS)}_{noun}"}, chance.randint(300, 1500)),
        ("Edit", {"file_path": f"src/{noun}.py"}, 200),
        ("Bash", {"command": "pytest -x"}, chance.choice((400, 400, 2500, 14_000))),
    ]
    return chance.choice(uses)


@_repeated
def conventions(chance: random.Random, number: int) -> str:
    return (
        f"{number}. Code that has to {chance.choice(_VERBS)} a {chance.choice(_NOUNS)} lives in "
        f"billing/{chance.choice(_NOUNS)}.py, takes amounts in cents and has a test of its own.\n"
    )


@_repeated
def runbook(chance: random.Random, number: int) -> str:
    return (
        f"Alert {number}: the {chance.choice(_NOUNS)} queue is over {chance.randint(2, 90)} seconds behind. "
        f"Compare its error rate with the last deploy, and roll back if it is above {chance.randint(1, 5)}%.\n"
    )


@_repeated
def contract(chance: random.Random, number: int) -> str:
    return (
        f"{number // 8 + 1}.{number % 8 + 1} The {chance.choice(('Supplier', 'Buyer'))} shall "
        f"{chance.choice(_DUTIES)} within {chance.randint(5, 90)} days of a written request, at its own cost, "
        f"unless Schedule {chance.choice('ABCD')} provides otherwise.\n"
    )


@_repeated
def rubric(chance: random.Random, number: int) -> str:
    return (
        f"Example {number}: an answer about a {chance.choice(_PRODUCTS)} that is {chance.choice(_QUALITIES)} but "
        f"not {chance.choice(_QUALITIES)} gets a {chance.randint(2, 4)}.\n"
    )


@_repeated
def mail_thread(chance: random.Random, number: int) -> str:
    return (
        f"Order {chance.randint(10_000, 99_999)}: {chance.randint(2, 40)} of the {chance.choice(_PRODUCTS)} "
        f"will reach warehouse {chance.randint(1, 9)} in {chance.randint(2, 20)} days.\n"
    )


def tools(names: Sequence[str]) -> list[Json]:
    return [_tool(name) for name in names]


def mcp_tools(server: str) -> list[Json]:
    return [_tool(f"mcp__{server}__{name}") for name in _MCP_TOOLS[server].split()]


def _tool(name: str) -> Json:
    action = name.rpartition("__")[2].replace("_", " ")
    options = ("query", "scope", "since", "until", "order", "limit", "cursor", "format")
    return {
        "name": name,
        "description": f"{action.capitalize()}. The result is JSON, cut to 200 entries, with a cursor for the rest.",
        "input_schema": {
            "type": "object",
            "properties": {
                option: {"type": "string", "description": f"The {option} with which to {action}. May be left out."}
                for option in options
            },
        },
    }
