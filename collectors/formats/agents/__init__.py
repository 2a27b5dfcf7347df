"""Coding agents' own logs: one module or folder for each agent."""
