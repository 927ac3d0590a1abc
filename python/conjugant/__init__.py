"""Multivariate Bayesian statistics with a C++ core."""

from conjugant._config import __version__, get_num_threads, set_num_threads, show_config
from conjugant._memory import TooLargeError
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

__all__ = [
    "Covariance",
    "Gamma",
    "GeneralizedBeta",
    "Intraclass",
    "InverseGamma",
    "InverseWishart",
    "Markov",
    "MatrixNormal",
    "MatrixNormalInverseWishart",
    "MatrixT",
    "MultivariateNormal",
    "MultivariateT",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "ScaledInverseChiSquared",
    "StudentT",
    "TooLargeError",
    "Uniform",
    "Wishart",
    "__version__",
    "get_num_threads",
    "kl_divergence",
    "set_num_threads",
    "show_config",
]
