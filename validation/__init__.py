"""Numerical proofs, benchmarks and experiments for so3gpu."""
