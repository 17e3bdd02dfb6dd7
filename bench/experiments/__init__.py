"""How answers drift, and how much accuracy a type of weights loses."""
