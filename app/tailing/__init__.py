"""The parts of `cachetop tail`."""
