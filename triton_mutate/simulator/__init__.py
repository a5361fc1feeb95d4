"""Runs the compiler's own IR on the CPU, many programs at once, and tells observers what happens.

`kernel.load_executable(ir).launch(...)` is the way in. `observer.py` lists what can be watched.
"""
