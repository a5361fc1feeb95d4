"""Takes the GPU's place in a process, and describes what was launched as plain data."""
