"""What a person is told besides the verdict: a diagnosis, a reproducer and the compiler's output."""
