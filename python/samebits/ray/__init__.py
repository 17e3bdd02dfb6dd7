"""Runs a batch file or a dataset through Ray Data, one engine an actor: see docs/guide/deploy.md.

Any worker gives the same bits, so Ray may split, retry and move the work as it likes.
"""

from samebits.ray._batch import BatchSummary, run_batch
from samebits.ray._dataset import generate
from samebits.ray._vectors import embed, rerank

__all__ = ["BatchSummary", "embed", "generate", "rerank", "run_batch"]
