"""What the programs share: a shop's handbook, its customers' questions, and options from the command line."""

import sys

CLAUDE = "claude-sonnet-4-6"
HANDBOOK = "\n".join(f"Rule {number}: answer questions about shelf {number} politely." for number in range(250))


def history_of(order):
    return " ".join(f"On day {day}, order {order} was scanned at depot {day * 7 % 11}." for day in range(1, 25))


QUESTIONS = [f"Where is order {order}? The tracking page says: {history_of(order)}" for order in range(1, 17)]


def options(owner):
    """The keyword arguments that the command line has for `owner`, each as in `Agent:markdown=True`. The last holds."""
    given = [argument.partition(":")[2] for argument in sys.argv[1:] if argument.startswith(f"{owner}:")]
    return {name: value for each in given for name, value in eval(f"dict({each})").items()}
