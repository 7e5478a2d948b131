"""Folds: which windows train, which stop the training, and which are scored."""

from .campaigns import CAMPAIGN, by_campaign, split_campaigns, tolerated_sets, unseen_recordings
from .design import Design, design_stages
from .folds import RANDOM, Fold, Groups, group_fold, groups_in
from .partition import Partition, ScoredWindows, partition, require_apart, scored_windows
from .strategies import MIXED, USER_DEPENDENT, UserFold, UserWindows, shortfalls, user_windows

__all__ = [
    "CAMPAIGN", "MIXED", "RANDOM", "USER_DEPENDENT", "Design", "Fold", "Groups", "Partition", "ScoredWindows",
    "UserFold", "UserWindows", "by_campaign", "design_stages", "group_fold", "groups_in", "partition",
    "require_apart", "scored_windows", "shortfalls", "split_campaigns", "tolerated_sets", "unseen_recordings",
    "user_windows",
]  # fmt: skip
