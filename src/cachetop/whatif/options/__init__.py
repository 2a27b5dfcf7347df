"""The search for changes: those that mend each fault, the best breakpoints, and the plan."""
