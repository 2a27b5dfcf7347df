"""Private. Records live traffic: the hook inside a Python program, and the proxy for everything else.

The hook runs in other people's programs, on Python 3.10 too, so `hook`, `applying`, `exchanges` and `spool` import only
the standard library. `proxy` and `run` work in cachetop's own process.
"""
