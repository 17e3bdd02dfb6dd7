"""How fast samebits is, and what its features cost."""
