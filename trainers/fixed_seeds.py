"""Whether a user's code may fix a seed. If it names none and always answers alike, it draws nothing."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

BOOSTED = ("xgboost", "lightgbm", "catboost")  # the libraries of boosted trees
# CatBoost always draws from a default seed, and other boosted trees do when they take samples. A generator
# that is given nothing draws afresh, except PyTorch's.
_SEED = re.compile(
    r"(?<!un)(?<!PYTHONHASH)seed|(?<!check_)random_?state(?!\(\))|(rng|Random|check_random_state)\((?!\))"
    r"|rng=|prng|Generator\(|catboost|(xgboost|lightgbm).*(subsample|colsample|(bagging|feature)_fraction)",
    re.IGNORECASE | re.DOTALL,
)
# How an estimator keeps the `random_state` that each run sets, and hands it on.
_HANDED_ON = re.compile(
    r"(?m)random_state(: [^=]+)?=None"
    r"|self\.random_state(, self\.\w+)* = \(?(\w+, )*random_state(, \w+)*\)?$"
    r"|\w+=self\.random_state(?=[,)])|(?<=\()self\.random_state(?=\))"
)
_ASIDE = re.compile(r"_?(main|(self|smoke)?_?test|demo|debug|plot|show|visuali[sz]e|explain)(_\w+)?")
_RUNS_OWN = re.compile(r"\brun\.seed\b")


def names_a_seed(texts: Iterable[str], target: str, reseeded: Collection[str]) -> bool:
    """Whether the files may fix a seed. Each run sets the `random_state` of the `reseeded` classes itself."""
    trees = [ast.parse(text) for text in texts]
    for tree in trees:
        tree.body = [node for node in tree.body if not _is_idle(node)]
    mentions = Counter(re.findall(r"\w+", " ".join([target, *map(ast.unparse, trees)])))
    return any(_names_one(_without_asides(tree, mentions), reseeded) for tree in trees)


def _without_asides(tree: ast.Module, mentions: Mapping[str, int]) -> ast.Module:
    """Without the tests and plots that nothing calls. A library may call a method of any other name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and _ASIDE.fullmatch(node.name) and mentions[node.name] == 1:
            node.body = [ast.Pass()]
    return tree


def _names_one(tree: ast.Module, reseeded: Collection[str]) -> bool:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (_called(node) in reseeded or _draws_nothing(node)):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "random_state"]
        elif isinstance(node, ast.Call):
            node.keywords = [keyword for keyword in node.keywords if "run.seed" not in ast.unparse(keyword)]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
            node.value.value = None
    texts = [
        _HANDED_ON.sub("", ast.unparse(node)) if getattr(node, "name", "") in reseeded else ast.unparse(node)
        for node in tree.body
    ]
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}  # such as `SeedNet`
    code = re.sub(r"\w+", lambda word: "_" if word[0] in classes else word[0], "\n".join(texts))
    return bool(_SEED.search(_RUNS_OWN.sub("", code)))


def _is_idle(statement: ast.stmt) -> bool:
    """At the top level, a constant counts where it is used, and each run undoes `np.random.seed(0)`."""
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) == "__name__ == '__main__'" and not statement.orelse
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return _called(statement.value) in ("seed", "manual_seed", "seed_everything")
    return isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)


def _draws_nothing(call: ast.Call) -> bool:
    """These take a `random_state`, but use it only with another solver or for probabilities."""
    is_plain = not call.args and {None, "solver", "probability"}.isdisjoint(key.arg for key in call.keywords)
    return is_plain and _called(call) in ("LogisticRegression", "SVC", "NuSVC", "Ridge", "RidgeClassifier")


def _called(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]
