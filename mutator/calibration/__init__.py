"""`mutate calibrate`: times many right kernels on the GPU at hand, and fits the speed model to them."""
