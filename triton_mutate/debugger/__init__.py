"""Shows what a kernel did, and why an element is wrong. `session.Debugger` is the way in.

`recorder.py` observes the simulator and makes a tape of each program that is asked for. The rest reads tapes.
"""
