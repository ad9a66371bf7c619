"""Pairs: the ways to compare rows for a kernel matrix."""
