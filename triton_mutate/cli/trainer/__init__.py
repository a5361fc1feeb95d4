"""The terminal side of `mutate train`: keys, saves and the screen."""
