"""What in the data, or in a fold of them, would fool a user."""

from .channels import device_rates, repeated_share, respelt_labels, table_concerns
from .copies import (
    Sketch,
    Stretches,
    content_hashes,
    copied_groups,
    copy_concerns,
    later_copies,
    outlines,
    own_outlines,
    recordings_by_hash,
    recordings_in,
    refuse_excerpts,
    refuse_trained,
    sorted_content,
    usable_by_hash,
)
from .cues import counting_features, cue_concerns, example_measures, give_aways, is_bookkeeping
from .flaws import lost_files, lost_labels
from .oversampling import oversampled_classes
from .people import counted_twice, renamed_people, spelt_anew, unread_people, unused_people
from .rates import length_by_class
from .shuffling import people_alike
from .sides import fold_concerns
from .targets import blank_targets, closeness_to_target, unreached_targets

__all__ = [
    "Sketch", "Stretches", "blank_targets", "closeness_to_target", "content_hashes", "copied_groups",
    "copy_concerns", "counted_twice", "counting_features", "cue_concerns", "device_rates", "example_measures",
    "fold_concerns", "give_aways", "is_bookkeeping", "later_copies", "length_by_class", "lost_files",
    "lost_labels", "outlines", "oversampled_classes", "own_outlines", "people_alike", "recordings_by_hash",
    "recordings_in", "refuse_excerpts", "refuse_trained", "renamed_people", "repeated_share",
    "respelt_labels", "sorted_content", "spelt_anew", "table_concerns", "unreached_targets", "unread_people",
    "unused_people", "usable_by_hash",
]  # fmt: skip
