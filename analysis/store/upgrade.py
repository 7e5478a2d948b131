"""Reads declarations of format 1 as those of today. The stored files are never rewritten."""

from typing import Any

# Format 1 kept findings as sentences. These words tell which each one is.
_CODES = {
    "of the held-out recordings were made at the same time": "same_walk",
    "of the held-out recordings have the name": "coupling",
    "Coupling:": "coupling",
    "gives the label away": "telling_channel",  # it was also said of honest sensors
    "has no rows to score": "group_without_rows",
    "stand on both sides, and look like": "two_spellings",
    "their labels are in no order": "shuffled_blocks",
    "The repeats start at number": "incomplete_import",
    "exact copies of training rows": "copied_rows",
    "have the seed and the scores of another": "identical_members",
}


def upgraded(declaration: dict[str, Any]) -> dict[str, Any]:
    """Takes and gives the JSON tree of a declaration."""
    if "format" in declaration:
        return declaration
    ensembles = {one["stage"]: one for one in declaration["ensembles"]}
    keys = declaration["rotations"]  # their folds were not declared, so they stand as one
    rotations = [{"name": "", "split": "", "ensemble": {"run_keys": keys, "seeds": [None] * len(keys)}}]
    return _with_findings(declaration, None) | {
        "format": 1,
        "stages": [
            _with_findings(stage, stage["name"]) | {"ensemble": ensembles.get(stage["name"])}
            for stage in declaration["stages"]
        ],
        "campaigns": [_with_findings(later, None) for later in declaration["campaigns"]],
        "rotations": rotations if keys else [],
    }


def _with_findings(part: dict[str, Any], stage: str | None) -> dict[str, Any]:
    findings = [
        {
            "code": next((code for words, code in _CODES.items() if words in text), other),
            "text": text,
            "stage": stage,
        }
        for field, other in (("doubts", "incomplete_import"), ("notes", "note"))
        for text in part.get(field, ())
    ]
    return part | {"findings": findings, "rule": part.get("rule") and _rule(part["rule"])}


def _rule(old: dict[str, Any]) -> dict[str, Any]:
    requirements: list[dict[str, Any]] = [{"measure": old["measure"], "limit": old["threshold"]}]
    if old["measure"] == "precision_present":
        requirements.append({"measure": "recall_macro", "limit": old["recall_threshold"], "guard": True})
    if old["oops_ceiling"] is not None:
        requirements.append({"measure": "oops", "limit": old["oops_ceiling"], "ceiling": True})
    return old | {"requirements": requirements}
