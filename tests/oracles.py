"""Textbook log-densities in mpmath's 60 digits. Each takes the point, then the parameters."""

import mpmath as mp
import numpy as np
from mpmath import log, loggamma, pi


def exact(value):
    array = np.asarray(value, dtype=float)
    return mp.mpf(float(array)) if array.ndim == 0 else mp.matrix(array.tolist())


def log_det(a):
    return log(mp.det(a))


def trace(a):
    return sum(a[i, i] for i in range(a.rows))


def log_multigamma(a, p):
    return p * (p - 1) * log(pi) / 4 + sum(loggamma(a - mp.mpf(i) / 2) for i in range(p))


def Normal(x, mean, sd=None, variance=None, precision=None):
    variance = sd**2 if sd else variance or 1 / precision
    return -log(2 * pi * variance) / 2 - (x - mean) ** 2 / variance / 2


def StudentT(x, df, loc=0, scale=None, precision=None):
    variance = scale**2 if scale else 1 / precision
    return MultivariateT(mp.matrix([x]), df, mp.matrix([loc]), mp.matrix([variance]))


def Gamma(x, shape, rate=None, scale=None):
    rate = rate or 1 / scale
    return shape * log(rate) + (shape - 1) * log(x) - rate * x - loggamma(shape)


def InverseGamma(x, shape, scale):
    return Gamma(1 / x, shape, scale) - 2 * log(x)


def ScaledInverseChiSquared(x, df, sigma2):
    return InverseGamma(x, df / 2, df * sigma2 / 2)


def GeneralizedBeta(x, a, b, low=-1, high=1):
    constant = loggamma(a + b) - loggamma(a) - loggamma(b) - (a + b - 1) * log(high - low)
    return constant + (a - 1) * log(x - low) + (b - 1) * log(high - x)


def Uniform(x, low, high):
    return -log(high - low)


def MultivariateNormal(x, mean, cov):
    return MatrixNormal(x, mean, cov, mp.eye(1))


def MultivariateT(x, df, loc, scale):
    if df == mp.inf:
        return MultivariateNormal(x, loc, scale)
    p, d = x.rows, x - loc
    constant = loggamma((df + p) / 2) - loggamma(df / 2) - p * log(df * pi) / 2
    return constant - log_det(scale) / 2 - (df + p) / 2 * mp.log1p((d.T * scale**-1 * d)[0] / df)


def MatrixNormal(x, mean, row_cov, col_cov):
    n, p, d = x.rows, x.cols, x - mean
    spread = n * p * log(2 * pi) + p * log_det(row_cov) + n * log_det(col_cov)
    return -(spread + trace(col_cov**-1 * d.T * row_cov**-1 * d)) / 2


def MatrixT(x, df, loc, row_scale, col_scale):
    n, p, d = x.rows, x.cols, x - loc
    h = (df + n + p - 1) / 2
    constant = log_multigamma(h, p) - log_multigamma((df + p - 1) / 2, p) - n * p * log(pi) / 2
    spread = (p * log_det(row_scale) + n * log_det(col_scale)) / 2
    return constant - spread - h * log_det(mp.eye(p) + col_scale**-1 * d.T * row_scale**-1 * d)


def Wishart(x, df, scale):
    p = x.rows
    constant = df / 2 * (p * log(2) + log_det(scale)) + log_multigamma(df / 2, p)
    return (df - p - 1) / 2 * log_det(x) - trace(scale**-1 * x) / 2 - constant


def InverseWishart(x, df, scale):
    return Wishart(x**-1, df, scale**-1) - (x.rows + 1) * log_det(x)


def MatrixNormalInverseWishart(coef, cov, loc, row_cov, df, scale):
    return InverseWishart(cov, df, scale) + MatrixNormal(coef, loc, row_cov, cov)


def NormalInverseWishart(mean, cov, loc, kappa, df, scale):
    return InverseWishart(cov, df, scale) + MultivariateNormal(mean, loc, cov / kappa)


def NormalInverseGamma(mean, variance, loc, kappa, shape, scale):
    return InverseGamma(variance, shape, scale) + Normal(mean, loc, variance=variance / kappa)


def logpdf(family, parameters, *point):
    given = {name: exact(value) for name, value in parameters.items()}
    return float(globals()[family](*map(exact, point), **given))
