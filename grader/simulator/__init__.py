"""Runs the compiler's own IR on the CPU, many programs at once, and checks every memory access."""
