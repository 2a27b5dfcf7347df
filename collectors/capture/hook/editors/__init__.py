"""A plan's hold on each HTTP library. Nothing here is imported until there is a plan.

Each patch stands above the one that records, so what is recorded is what was sent. It sends a copy, and never changes
the program's own request.
"""
