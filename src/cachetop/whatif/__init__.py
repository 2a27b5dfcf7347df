"""Predicts the bill that recorded traffic would get with some changes, and finds the best ones.

Like the domain, it does no I/O and reads no clock.
"""
