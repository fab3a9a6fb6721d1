"""Counts the memory traffic of launches in the emulator, by source line, and says what to do about the waste."""

from .model import Profile
from .recording import profile

__all__ = ["Profile", "profile"]
