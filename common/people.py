"""What the classes of each person say about the task."""

from collections.abc import Iterable


def one_class_each(classes_of_each: Iterable[int]) -> bool:
    """Whether most people have a single class, as with a diagnosis. One without any class does not count."""
    counts = [count for count in classes_of_each if count]
    return counts.count(1) > len(counts) / 2
