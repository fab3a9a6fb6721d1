"""Algorithms that combine items: reduce, argmin, argmax, scan, reduce_by_key, histogram and bincount."""
