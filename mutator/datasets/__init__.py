"""Exercises for models: prompts, exports, and letting a model attempt them."""
