"""The contrastive terms, by the name that the config key `contrastive` takes."""

from trainables.contrastive.bbscl import PartitionBbscl, RandomBbscl
from trainables.contrastive.oversample import OversampledScl
from trainables.contrastive.scl import Scl

CONTRASTIVE_TERMS: dict[str, type[Scl]] = {
    "scl": Scl,
    "scl_oversample": OversampledScl,
    "bbscl_random": RandomBbscl,
    "bbscl_partition": PartitionBbscl,
}
