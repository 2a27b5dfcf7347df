"""Predicts the bill that recorded traffic would get with one thing changed.

Like the domain, it does no I/O and reads no clock.
"""
