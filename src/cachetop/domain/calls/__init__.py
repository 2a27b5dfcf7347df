"""The record of a call, its verdict, and when two records are one call."""
