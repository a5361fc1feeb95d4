"""The subcommands of `mutate`. They parse options and print; each imports what it needs only when it runs."""
