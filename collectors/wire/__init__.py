"""What calls look like on the wire: the APIs' paths and streams, AWS's frames, and the marks of coding agents.

The hook, the proxy and the readers share these modules, so they import only the standard library.
"""
