"""Speed with no GPU: a certain answer where there is one, and else an estimate."""
