"""`mutate check`: latent bugs in kernels as they are, found by varying the inputs of their tests."""
