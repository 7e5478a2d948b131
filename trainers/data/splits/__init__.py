"""Folds: which examples train, which stop the training, and which are scored."""

from .campaigns import (
    CAMPAIGN,
    by_campaign,
    require_known_first,
    split_campaigns,
    tolerated_sets,
    unseen_recordings,
)
from .controls import Control, ControlFold, last_fold
from .design import DEFAULT_AXES, Design, choosing_fold, design_stages, thinned_folds
from .folds import TRAINED_ON, Fold, Groups, group_fold, groups_in, random_fold, whole_fold
from .partition import Partition, ScoredSet, partition, recoded, require_apart
from .people import deal, has_class, mostly_one_class, one_of_each_class, spread_sample
from .strategies import MIXED, USER_DEPENDENT, UserFold, UserWindows, shortfalls, user_windows
from .support import SUPPORT_UNITS, Person, Timeline, compacted, recorded_within, timelines, touching

__all__ = [
    "CAMPAIGN", "DEFAULT_AXES", "MIXED", "SUPPORT_UNITS", "TRAINED_ON", "USER_DEPENDENT", "Control",
    "ControlFold", "Design", "Fold", "Groups", "Partition", "Person", "ScoredSet", "Timeline", "UserFold",
    "UserWindows", "by_campaign", "choosing_fold", "compacted", "deal", "design_stages", "group_fold",
    "groups_in", "has_class", "last_fold", "mostly_one_class", "one_of_each_class", "partition",
    "random_fold", "recoded", "recorded_within", "require_apart", "require_known_first", "shortfalls",
    "split_campaigns", "spread_sample", "thinned_folds", "timelines", "tolerated_sets", "touching",
    "unseen_recordings", "user_windows", "whole_fold",
]  # fmt: skip
