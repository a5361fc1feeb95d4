"""`mutate harvest`: runs a library's tests, and makes an op of each kernel that they launch."""
