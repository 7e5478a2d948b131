"""What in the data, or in a fold of them, would fool a user."""

from .channels import device_rates, give_aways, is_bookkeeping, repeated_share, table_concerns
from .copies import Stretches, content_hashes, refuse_excerpts, refuse_trained
from .sides import fold_concerns

__all__ = [
    "Stretches", "content_hashes", "device_rates", "fold_concerns", "give_aways", "is_bookkeeping",
    "refuse_excerpts", "refuse_trained", "repeated_share", "table_concerns",
]  # fmt: skip
