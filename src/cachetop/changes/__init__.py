"""The changes that leave a prompt's words alone. The replay prices their edits, and `--apply` makes the same ones.

The hook imports this package, so it uses the standard library alone.
"""
