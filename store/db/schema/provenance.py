"""The tables of attestations, and of what policy has learnt about files."""
