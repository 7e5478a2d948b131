"""What a stored estimator may hold. skops can store any function, so a file could choose one that writes."""

from ..sources import roots
from ..usercode import UserCode
from .svm import PairwiseSVM

# What skops does not trust by itself, although it only holds numbers or computes with them. scikit-learn
# keeps most of it private: `test_opening.py` fails when one of its classifiers needs another name.
_PLAIN = frozenset(
    {
        f"{PairwiseSVM.__module__}.PairwiseSVM",
        "builtins.dict",
        "collections.Counter",
        "collections.OrderedDict",
        "numpy.dtype",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.feature_selection._mutual_info.mutual_info_classif",
        "sklearn.feature_selection._univariate_selection.chi2",
        "sklearn.feature_selection._univariate_selection.f_classif",
        "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
        "sklearn.gaussian_process.kernels.ConstantKernel",
        "sklearn.gaussian_process.kernels.Product",
        "sklearn.gaussian_process.kernels.RBF",
        "sklearn.metrics._dist_metrics.ChebyshevDistance64",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.metrics._dist_metrics.MinkowskiDistance64",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.model_selection._split.KFold",
        "sklearn.model_selection._split.StratifiedKFold",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
    }
)
# Values of Python's own library, which only the user's code puts into an estimator.
_USERS_VALUES = frozenset(
    {
        "argparse.Namespace",
        "builtins.frozenset",
        "builtins.range",
        "datetime.date",
        "datetime.datetime",
        "datetime.time",
        "datetime.timedelta",
        "datetime.timezone",
        "decimal.Decimal",
        "fractions.Fraction",
        "functools.partial",
        "operator.itemgetter",
        "pathlib.PosixPath",
        "types.SimpleNamespace",
        "uuid.UUID",
    }
)


def is_safe_part(name: str, code: UserCode | None) -> bool:
    """Whether a stored estimator of this code may hold the class or function with this dotted name.

    A file that the user has `vouched` for may hold anything of their own code, and of what that imports.
    """
    if name in _PLAIN:
        return True
    if code is None:
        return False
    if not code.vouched:
        target = code.load()
        return code.defines(name) or name == f"{target.__module__}.{getattr(target, '__name__', '')}"
    own = {*roots([*code.sources, *code.packages]), *code.libraries, code.target.split(".")[0]}
    return name in _USERS_VALUES or name.split(".")[0] in {*own, "sklearn", "numpy", "scipy"}
