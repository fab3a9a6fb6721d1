"""What the simulator and the emulator share: a device on the CPU, its memory and settings, and how a fault is told."""
