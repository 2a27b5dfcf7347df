"""Simulated traffic for `cachetop demo`."""
