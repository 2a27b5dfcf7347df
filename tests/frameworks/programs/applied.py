"""Runs another of these programs under a plan that it is given with `watch`: `applied.py PLAN PROGRAM`."""

import runpy
import sys

import cachetop

cachetop.watch(apply=sys.argv[1])
runpy.run_path(sys.argv[2], run_name="__main__")
