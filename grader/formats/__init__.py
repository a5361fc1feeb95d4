"""The files that the grader reads and writes."""
