"""SCL on a batch whose smaller classes are repeated until it is balanced."""

import numpy as np

from trainables.contrastive.scl import Scl, Side


class OversampledScl(Scl):
    copies_are_partners = True

    def extra_rows(self, batch: np.ndarray, rng: np.random.Generator) -> list[int]:
        """One training row of each class that the batch lacks."""
        lacking = np.setdiff1d(self.train_classes, self.train_classes[batch])
        return [int(rng.choice(np.flatnonzero(self.train_classes == label))) for label in lacking]

    def groups(self, sides: list[Side], rng: np.random.Generator) -> list[list[int]]:
        size = max(len(side.rows) for side in sides)
        repeated = [np.resize(rng.permutation(side.rows), size) for side in sides if side.rows]
        return [np.concatenate(repeated).tolist()]
