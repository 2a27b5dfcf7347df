"""The one simulator of caches, and recorded traffic made ready for it."""
