"""Algorithms that work item by item: transform and take."""
