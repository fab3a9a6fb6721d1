"""From a request to a binary and the files that were read. Each compiler has a folder, with its own headers."""

from .request import DEVICE_CODE, PTX_CODE, Code, Compiler, NameRejected, Output, Request, Source

__all__ = ["DEVICE_CODE", "PTX_CODE", "Code", "Compiler", "NameRejected", "Output", "Request", "Source"]
