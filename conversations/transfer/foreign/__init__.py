"""Other products' exports. None has a specification, so every field is taken as it comes."""
