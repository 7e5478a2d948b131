"""The store's format, and the reading of it. Nothing here writes to a store."""

from .confusion_page import confusion_page
from .declaration import (
    Counts,
    Declaration,
    DeclaredCampaign,
    DeclaredChoice,
    DeclaredFold,
    DeclaredPerson,
    DeclaredPopulation,
    DeclaredSet,
    DeclaredSupport,
    Ensemble,
    Groups,
    Probe,
    RunRecord,
    Unheld,
    describe_configuration,
    describe_groups,
    first_declared,
)
from .disks import on_shared_disk
from .findings import ACCEPTABLE, Finding, FindingLine, finding_lines, gravest_first, note_texts, settled
from .format import REPORT, encode_value, from_json, to_json
from .local import LocalSource, artifact_folder
from .measuring import FALSE_ALARMS, KNOWN_MEASURES, MAJORITY, Measure, figure_for
from .opening import open_source
from .runs import StoredRun, imported_tags, record_tags, run_name, summary_tag
from .scoring import (
    ScoredData,
    Scoring,
    TargetRange,
    added,
    place_arrays,
    record_arrays,
    rounded_probabilities,
    segment_scores,
)
from .server import (
    LET_US_IN,
    QUIET_MLFLOW,
    ServerSource,
    active_workspace,
    cause_of,
    http_status,
    mlflow_client,
    paged,
    quieten_mlflow,
    reaching,
    without_credentials,
)
from .signals import Comparison, SampledData, Signals, pack_known, unpack_known
from .snapshot import Snapshot, require_own, undelivered, waiting_changes
from .source import Pointer, Source, read_pointer
from .verification import Verification, verify

__all__ = [
    "ACCEPTABLE", "FALSE_ALARMS", "KNOWN_MEASURES", "LET_US_IN", "MAJORITY", "QUIET_MLFLOW", "REPORT",
    "Comparison", "Counts", "Declaration", "DeclaredCampaign", "DeclaredChoice", "DeclaredFold",
    "DeclaredPerson", "DeclaredPopulation", "DeclaredSet", "DeclaredSupport", "Ensemble", "Finding",
    "FindingLine", "Groups", "LocalSource", "Measure", "Pointer", "Probe", "RunRecord", "SampledData",
    "ScoredData", "Scoring", "ServerSource", "Signals", "Snapshot", "Source", "StoredRun", "TargetRange",
    "Unheld", "Verification", "active_workspace", "added", "artifact_folder", "cause_of", "confusion_page",
    "describe_configuration", "describe_groups", "encode_value", "figure_for", "finding_lines",
    "first_declared", "from_json", "gravest_first",
    "http_status", "imported_tags", "mlflow_client", "note_texts", "on_shared_disk",
    "open_source", "pack_known", "paged", "place_arrays", "quieten_mlflow", "reaching", "read_pointer",
    "record_arrays", "record_tags", "require_own", "rounded_probabilities", "run_name", "segment_scores",
    "settled", "summary_tag", "to_json", "undelivered", "unpack_known", "verify", "waiting_changes",
    "without_credentials",
]  # fmt: skip
