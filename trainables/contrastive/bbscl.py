"""Balanced-batch SCL: the sum of SCL over groups in which the classes are about equally large."""

import math

import numpy as np

from trainables.contrastive.scl import Scl, Side


class Bbscl(Scl):
    """Each group has all minority rows, and as many rows of each larger class.

    A class needs two members to have a pair. So groups take at least two rows of a larger class, and a
    class with fewer than two is joined by its running mean. `bbscl_literal` drops both of these rules.
    """

    def share_out(self, rows: list[int], size: int, groups: int, rng: np.random.Generator) -> list[list[int]]:
        """A larger class's members in each group."""
        raise NotImplementedError

    def groups(self, sides: list[Side], rng: np.random.Generator) -> list[list[int]]:
        # Shuffled first, so that of two equal classes neither is always the minority.
        *smaller, largest = sorted((sides[i] for i in rng.permutation(len(sides))), key=lambda s: len(s.rows))
        fewest = 1 if self.config.bbscl_literal else 2
        size = max(len(smaller[0].rows), fewest)
        count = math.ceil(len(largest.rows) / size)

        shares = []
        for side in smaller:
            if len(side.rows) < fewest:
                shares.append([side.rows + ([] if side.mean is None else [side.mean])] * count)
            elif side is smaller[0]:
                shares.append([side.rows] * count)
            else:
                shares.append(self.share_out(side.rows, size, count, rng))
        if not any(share[0] for share in shares):  # no other class has been seen yet
            return []
        shares.append(self.share_out(largest.rows, size, count, rng))
        return [[member for share in shares for member in share[group]] for group in range(count)]


class PartitionBbscl(Bbscl):
    def share_out(self, rows: list[int], size: int, groups: int, rng: np.random.Generator) -> list[list[int]]:
        """Disjoint parts, the last possibly short. A class of middling size goes round again."""
        parts = np.split(rng.permutation(rows), range(size, len(rows), size))
        return [parts[group % len(parts)].tolist() for group in range(groups)]


class RandomBbscl(Bbscl):
    def share_out(self, rows: list[int], size: int, groups: int, rng: np.random.Generator) -> list[list[int]]:
        return rng.choice(rows, (groups, size)).tolist()
