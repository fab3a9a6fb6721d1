"""The algorithms by what they give. signatures.pyi tells them apart, for type checkers and editors."""

from .protocol import Algorithm

OneResult = TwoResults = SeveralResults = Sorting = Transforming = Algorithm
