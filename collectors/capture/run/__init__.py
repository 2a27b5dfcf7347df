"""Runs a command under the hook and the proxies."""
