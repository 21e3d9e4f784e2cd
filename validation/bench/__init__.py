"""Time so3gpu beside its peers on this machine: ``python -m validation.bench``."""
