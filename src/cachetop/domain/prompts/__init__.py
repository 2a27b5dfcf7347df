"""A request as a cache sees it, and the rules of each cache."""
