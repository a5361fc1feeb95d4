"""Deals exercises to the students of a class."""
