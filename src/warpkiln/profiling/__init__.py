"""Counts a launch's memory traffic, by source line, from the addresses that the emulator sees."""
