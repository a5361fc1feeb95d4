"""Runs a user's tests in forks of one warm process. It knows nothing of mutants."""
