"""Makes the seed of a variant from its op's: passes that change the contract, the structure and the names."""
