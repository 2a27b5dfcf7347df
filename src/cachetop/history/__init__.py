"""What is stored, and how it is asked.

The rest of cachetop opens an `opening.History`, reads it through `reading.queries.Queries` and writes it through
`store.Store`. Both hold one set of SQL, which runs on any `engine.Engine`.
"""
