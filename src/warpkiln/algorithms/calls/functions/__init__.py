"""Python functions as operators: they are called with stand-ins for the items, and their steps become C++."""
