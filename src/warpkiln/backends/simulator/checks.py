"""The simulator's checks, in the order of their bits in the runtime. All are on by default."""

CHECKS = dict.fromkeys(("bounds", "alignment", "race", "uninitialized", "barrier", "arithmetic"), True)
