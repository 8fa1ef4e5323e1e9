"""Matrix factorization by UMA-MF: peers that own users, and item blocks that go round a ring."""

from queuewright.factorize.estimator import MatrixFactorization

__all__ = ["MatrixFactorization"]
