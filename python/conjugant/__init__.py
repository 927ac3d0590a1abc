"""Multivariate Bayesian statistics with a C++ core."""

from conjugant import priors
from conjugant._config import __version__, get_num_threads, set_num_threads, show_config
from conjugant._memory import TooLargeError
from conjugant._warnings import ConvergenceWarning
from conjugant.correlation import Intraclass, Markov
from conjugant.covariance import Covariance
from conjugant.distributions.conjugate_priors import (
    MatrixNormalInverseWishart,
    NormalInverseGamma,
    NormalInverseWishart,
)
from conjugant.distributions.divergence import kl_divergence
from conjugant.distributions.gamma import Gamma, InverseGamma, ScaledInverseChiSquared
from conjugant.distributions.generalized_beta import GeneralizedBeta, Uniform
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.matrix_t import MatrixT
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.distributions.normal import Normal
from conjugant.distributions.student_t import StudentT
from conjugant.distributions.wishart import InverseWishart, Wishart
from conjugant.inference.forecast import lagged
from conjugant.models.matrix_normal import MatrixNormalModel
from conjugant.models.multivariate_normal import MultivariateNormalModel
from conjugant.models.normal import NormalModel
from conjugant.models.potency import AssayWarning, relative_potency
from conjugant.models.regression import Regression
from conjugant.results.bayes_factor import log_bayes_factor
from conjugant.results.draws import Draws
from conjugant.results.fit import Fit
from conjugant.results.result import Estimate
from conjugant.separation.model import SourceSeparation
from conjugant.separation.sources import GaussianSources, MixtureSources, SparseSources
from conjugant.studies.calibration import calibrate
from conjugant.studies.runner import StudyWarning, run_study

__all__ = [
    "AssayWarning",
    "ConvergenceWarning",
    "Covariance",
    "Draws",
    "Estimate",
    "Fit",
    "Gamma",
    "GaussianSources",
    "GeneralizedBeta",
    "Intraclass",
    "InverseGamma",
    "InverseWishart",
    "Markov",
    "MatrixNormal",
    "MatrixNormalInverseWishart",
    "MatrixNormalModel",
    "MatrixT",
    "MixtureSources",
    "MultivariateNormal",
    "MultivariateNormalModel",
    "MultivariateT",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "NormalModel",
    "Regression",
    "ScaledInverseChiSquared",
    "SourceSeparation",
    "SparseSources",
    "StudentT",
    "StudyWarning",
    "TooLargeError",
    "Uniform",
    "Wishart",
    "__version__",
    "calibrate",
    "get_num_threads",
    "kl_divergence",
    "lagged",
    "log_bayes_factor",
    "priors",
    "relative_potency",
    "run_study",
    "set_num_threads",
    "show_config",
]
