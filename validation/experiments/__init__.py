"""The paper's experiments: ``python -m validation.experiments --out DIR``."""
