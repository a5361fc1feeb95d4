"""Runs a user's own, trusted CUDA code on the simulator: real tensors on the CPU, and each launch as it comes."""
