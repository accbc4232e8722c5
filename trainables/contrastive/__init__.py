"""The contrastive terms, by the name that the config key `contrastive` takes."""

from trainables.contrastive.scl import Scl

CONTRASTIVE_TERMS: dict[str, type[Scl]] = {
    "scl": Scl,
}
