"""Runs the CPU benchmarks and prints their tables. Peers are measured in the same run, if their paths are given."""

import argparse
import importlib

BENCHMARKS = ["launches", "cold", "throughput", "detection", "suite", "scaling", "soak", "debugger_speed"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--ttsem", metavar="PYTHONPATH", help="where ttsem and the Triton that it needs are installed")
    parser.add_argument("--cosmic-ray", metavar="PROGRAM", help="the cosmic-ray command")
    options = parser.parse_args()
    for name in options.names or BENCHMARKS:
        module = importlib.import_module(name)
        print(f"## {name}\n\n{module.__doc__}\n", flush=True)
        module.main(options)
