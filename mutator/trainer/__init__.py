"""The learner's side: a course, progress through it, and the loop that regrades on every save."""
