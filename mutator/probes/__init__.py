"""New inputs for a user's code: their tests with other parameters, and the calls that those make, varied."""
