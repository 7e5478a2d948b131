"""The environment variables that a user's code reads by itself. They are settings, so they are hashed."""

import os
import re
from dataclasses import replace

from ...trainers import Configuration, content_hash, listed
from ..errors import ConfigError
from .environment import SECRET_NAME

VARIABLES = "_variables_"  # among a record's `model` keys
_READS = re.compile(r"environ|getenv|\bENV\b|env_prefix|BaseSettings")
_CAPITALISES = re.compile(r"upper(case)?\(|BaseSettings")
_QUOTED = re.compile(r"""["'](\w+)["'{%]""")
_EXPANDED = re.compile(r"(?:oc\.env:\s*|\$\{?)([A-Z]\w+)")
_CONFIG = re.compile(rb"[^\0]{0,1000000}")  # a short text
# These say where and how fast a training runs, and differ from one job to the next.
_OF_THE_JOB = re.compile(
    r"(CUDA|CUBLAS|NCCL|SLURM|RAY|OMP|MKL|KMP|MASTER|WANDB|MLFLOW|HF|XDG|TF_CPP|GITHUB|CI)(_\w+)?"
    r"|\w*(TMP|TEMP|SCRATCH|CACHE|HOME|PWD)(_?DIR)?|CONDA\w*|VIRTUAL_ENV|LD_\w+"
    r"|PYTHON\w*|\w*(RANK|THREADS|WORKERS)|WORLD_SIZE|USER|LOGNAME|HOSTNAME|PATH|SHELL|TERM|LANG|DISPLAY|_"
)


def with_variables(configuration: Configuration, known: dict[str, set[str]]) -> Configuration:
    """With the name of each that is set, and a hash in place of its value, which may be a secret.

    `known` keeps what each text reads. A file that the code opens may name some too, as a config does.
    """
    texts = [text for code in configuration.codes for text in code.texts]
    opened = (file.content for code in configuration.codes for file in code.files)
    texts += (content.decode(errors="replace") for content in opened if _CONFIG.fullmatch(content))
    if command := configuration.model.command:
        texts += command.texts
    text = "\n".join(texts)
    if text not in known:
        names = filter(_is_setting, _named_in(text))
        # What other code opens in a folder is hashed by its content, wherever it lies.
        known[text] = {_marked(name) for name in names if command or not os.path.isdir(os.environ[name])}  # noqa: PTH112 (it never raises)
    variables = " ".join(sorted(known[text]))
    return replace(configuration, model=replace(configuration.model, variables=variables))


def _named_in(text: str) -> set[str]:
    """Those of the environment. A name may pass through a helper, have a prefix, or be a key in capitals."""
    words = set(_EXPANDED.findall(text))
    if _READS.search(text):
        words.update(_QUOTED.findall(text))
        if _CAPITALISES.search(text):
            words.update(re.findall(r"\b[A-Z]\w*[A-Z\d]\b", text.upper()))
    prefixes = tuple(word for word in words if word.endswith("_") and word.isupper())
    return {name for name in os.environ if name in words or name.startswith(prefixes)}


def require_variables(variables: str) -> None:
    """Refuses to go on from a run that had other values."""
    marks = {mark.partition(":")[0]: mark for mark in variables.split()}
    if others := [name for name, mark in marks.items() if _marked(name) != mark]:
        raise ConfigError(
            f"The model's code reads {listed(others)} from the environment, and was trained with another "
            "value. Set it as it was."
        )


def require_judged_variables(configuration: Configuration) -> None:
    """Before a stored configuration trains again. None may be set that was not when it was judged."""
    require_variables(configuration.model.variables)
    judged = configuration.model.variables.split()
    today = with_variables(configuration, {}).model.variables.split()
    if new := [mark.partition(":")[0] for mark in today if mark not in judged]:
        raise ConfigError(
            f"The model's code reads {listed(new)} from the environment, and was judged without. Unset it."
        )


def _is_setting(name: str) -> bool:
    return not (_OF_THE_JOB.fullmatch(name) or SECRET_NAME.search(name))


def _marked(name: str) -> str:
    value = os.environ.get(name, "")
    return f"{name}:{content_hash(os.fsencode(value))[:8]}"
