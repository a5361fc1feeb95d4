"""Ops that `mutate harvest` took from a library. Their folders are data: nothing in them runs outside the sandbox."""
