"""The changes that can be priced."""
