"""PTX whose results on a GPU are kept in answers/, so that the emulator can be compared with them anywhere.

After adding or changing a case, record them again on a Hopper GPU:

    PYTHONPATH=tests python -m emulator.conformance
"""
