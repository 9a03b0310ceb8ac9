"""How a hand holds each object. Lengths are centimetres."""
