"""The `mutate` and `grade` commands, and pytest's options. They parse options and print."""
