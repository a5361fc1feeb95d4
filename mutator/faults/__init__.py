"""One module for each fault. `triton_mutate.mutator.fault` finds them."""
