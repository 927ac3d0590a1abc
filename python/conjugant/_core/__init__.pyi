"""The compiled core. Each section matches a file in cpp/bindings. Arguments are positional."""

from enum import Enum
from typing import Final, Self, dataclass_transform

from conjugant._typing import Array, ArrayLike, Mask, Positions, Shape
from conjugant.inference.schedule import Schedule

levels: list[str]
level: str

# runtime

compiler: str

def get_num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def parameter(
    value: object, name: str, event_ndim: int, above: float, may_be_infinite: bool, /
) -> Array: ...

# math

eigen: tuple[int, int, int]

def log(x: ArrayLike, /) -> Array: ...
def log1p(x: ArrayLike, /) -> Array: ...
def log1pmx(x: ArrayLike, /) -> Array: ...
def exp(x: ArrayLike, /) -> Array: ...
def expm1(x: ArrayLike, /) -> Array: ...
def gamma_peak(a: ArrayLike, /) -> Array: ...
def digamma_gap(a: ArrayLike, /) -> Array: ...
def log_gamma_ratio(a: ArrayLike, h: ArrayLike, /) -> Array: ...
def gamma_drop(a: ArrayLike, y: ArrayLike, /) -> Array: ...

class Factor:
    def __init__(self, form: int, values: Array, log_det: Array, /) -> None: ...
    @property
    def form(self) -> int: ...
    @property
    def values(self) -> Array: ...
    @property
    def log_det(self) -> Array: ...
    def whiten(self, x: ArrayLike, /) -> Array: ...
    def color(self, x: ArrayLike, /) -> Array: ...

def factor_matrix(matrix: Array, name: str, is_precision: bool, /) -> Factor: ...
def expand_factor(lower: Array, /) -> Array: ...
def lower_root(z: Array, /) -> Array: ...
def recurrence_marginal(steps: Array, keep: Mask, /) -> Array: ...
def recurrence_conditional(steps: Array, keep: Mask, /) -> Array: ...
def recurrence_mismatch(steps: Array, model: Array, /) -> Array: ...
def recurrence_variances(steps: Array, /) -> Array: ...

# random

def philox(key: int, low: int, high: int, /) -> tuple[int, int]: ...

# distributions

class Kernel:
    def logpdf(self, x: ArrayLike, /) -> Array: ...
    def sample(self, size: Shape, key: int, /) -> Array: ...
    def batch_shape(self) -> Shape: ...
    def event_shape(self) -> Shape: ...

class JointKernel:
    def __init__(self, loc: Array, rows: Factor, df: Array, scale: Factor, /) -> None: ...
    def logpdf(self, coef: ArrayLike, cov: ArrayLike, /) -> Array: ...
    def sample(self, size: Shape, key: int, /) -> tuple[Array, Array]: ...
    def batch_shape(self) -> Shape: ...

def normal(mean: Array, sd: Array, /) -> Kernel: ...
def student_t(df: Array, loc: Array, scale: Array, /) -> Kernel: ...
def gamma(a: Array, theta: Array, link: int, /) -> Kernel: ...
def generalized_beta(a: Array, b: Array, low: Array, high: Array, /) -> Kernel: ...
def uniform(low: Array, high: Array, /) -> Kernel: ...
def multivariate_normal(mean: Array, cov: Factor, /) -> Kernel: ...
def multivariate_t(df: Array, loc: Array, scale: Factor, /) -> Kernel: ...
def matrix_normal(mean: Array, rows: Factor, cols: Factor, /) -> Kernel: ...
def matrix_t(df: Array, loc: Array, rows: Factor, cols: Factor, /) -> Kernel: ...
def wishart(df: Array, scale: Factor, inverse: bool, in_cholesky_form: bool, /) -> Kernel: ...
def gamma_cdf(y: ArrayLike, a: Array, /) -> Array: ...
def gamma_survival(y: ArrayLike, a: ArrayLike, /) -> Array: ...
def gamma_quantile(lower: Array, upper: Array, a: Array, /) -> Array: ...
def beta_cdf(above: ArrayLike, below: ArrayLike, a: Array, b: Array, /) -> Array: ...
def beta_odds(lower: Array, upper: Array, a: Array, b: Array, /) -> Array: ...
def student_cdf(t: ArrayLike, df: Array, /) -> Array: ...
def student_quantile(lower: Array, upper: Array, df: Array, /) -> Array: ...

@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Record:
    """An immutable C++ struct. Its constructor takes the fields by keyword."""

    def replace(self, **changes: object) -> Self: ...

# engine

_Rows = tuple[object, ...]  # starts with x, y, weights and counts

class MomentsRow(Enum):
    shift = -3
    cancelled = -2
    totals = -1

class CovarianceKind(Enum):
    proper = 0
    vague = 1
    known = 2

def absorb(
    earlier: Array | None, rows: _Rows, constant: float, pairing: float, /
) -> Array | None: ...
def absorb_one_row(earlier: Array, x: object, y: object, p: int, /) -> Array | None: ...
def scan(earlier: Array, rows: _Rows, constant: float, forget: float, /) -> Array: ...
def merge(first: Array, discount: ArrayLike, second: Array, /) -> Array: ...
def remove(whole: Array, part: Array, /) -> Array: ...
def project(
    design: Factor,
    gain: Array,
    shift: Array,
    lines: tuple[Array | float, Array, Array],
    noise: Factor | None,
    keeps_white: bool,
    /,
) -> tuple[Array, Array, Array]: ...
def leave_out(
    leverage: Array, distance: Array, weights: Array, log_det: Array, df: Array | None, p: int, /
) -> tuple[Array, Array]: ...

class Prior:
    def __init__(
        self,
        upper: Array,
        df: Array,
        k: int,
        intercept: bool,
        flat_rows: int,
        noise: CovarianceKind,
        known_noise: Factor | None,
        /,
    ) -> None: ...
    def evidence(self, moments: Array, /) -> Array: ...
    def factor(self, moments: Array, /) -> Array: ...
    def parameters(self, moments: Array, /) -> tuple[Array, ...]: ...
    def one_step(self, moments: Array, rows: _Rows, /) -> Array: ...

# chains

class BetaPrior(_Record):
    a: float
    b: float
    low: float
    high: float

class MissingResponses(_Record):
    is_missing: Mask
    pulls: Array
    links: Array

class RegressionProblem(_Record):
    grams: Array
    weights: Array
    rho: BetaPrior | None
    centre: Array
    basis: Array
    prior_pull: Array
    prior_precision: Array
    scale: Array
    df: Array
    mode_offset: float
    cov_is_known: bool
    start_cov: Array
    start_rho: Array
    missing: MissingResponses | None

class MeanKind(Enum):
    known = 0
    flat = 1
    kronecker = 2
    dense = 3

class MatrixMean(_Record):
    kind: MeanKind
    centre: Array
    row_root: Array = ...
    col_root: Array = ...
    precision: Array = ...

class MatrixSide(_Record):
    name: str
    kind: CovarianceKind
    df: float
    scale: Array
    start: Array

class IncompleteMatrix(_Record):
    guess: Array
    is_missing: Mask

class MatrixProblem(_Record):
    count: float
    average: Array
    deviations: list[Array]
    incomplete: list[IncompleteMatrix]
    mean: MatrixMean
    rows: MatrixSide
    cols: MatrixSide

def run_regression(
    problem: RegressionProblem, batch: Shape, schedule: Schedule, trace_length: int, /
) -> tuple[Array, Array, Array, Array, Array]: ...
def run_matrix_normal(
    problems: list[MatrixProblem],
    batch: Shape,
    spreads: Array,
    schedule: Schedule,
    trace_length: int,
    /,
) -> tuple[Array, Array, Array, Array, Array]: ...
def screen_chains(values: Array, /) -> Array: ...

# separation

class NoiseForm(Enum):
    diagonal = 0
    isotropic = 1
    full = 2
    known = 3
    none = 4

class NoisePrior(_Record):
    form: NoiseForm
    df: Array
    scale: Array  # the value, if it is known

class LoadingPrior(_Record):
    mean: Array
    columns: Array
    dense: Array = ...
    is_conjugate: bool = False
    mean_is_known: bool = False
    mixing_is_known: bool = False

class SourceFamily: ...

class SparseFamily(_Record, SourceFamily):
    rate_shape: float
    rate_rate: float
    log_shape_sd: float
    least_shape: float

class MixtureFamily(_Record, SourceFamily):
    components: int
    concentration: float
    mean_variance: float
    shape: float
    scale: float

class Tiling:
    def __init__(self, frame: int, slots: Positions, /) -> None: ...

class TiledModel(_Record):
    tiling: Tiling
    family: SourceFamily
    loadings: LoadingPrior
    noise: NoisePrior
    learns_sources: bool = True
    finds_spread: bool = True
    aligns: bool = True

class SeparationStart(_Record):
    loadings: Array
    noise: Array
    hyper: Array = ...
    variances: Array = ...
    means: Array = ...

class SeparationResult(_Record):
    loadings: Array
    noise: Array
    log_likelihood: float
    sources: Array
    source_variances: Array
    hyper: Array
    variances: Array

class PairErrors(_Record):
    expected: Array
    measured: Array
    robust: Array
    drift: Array
    noise: Array
    noise_variance: Array
    floors: Array

class NoiseFreeFit(_Record):
    unmixing: Array
    centres: Array = ...
    hyper: Array = ...
    log_likelihood: float = 0
    errors: PairErrors = ...
    prominences: Array = ...

class FactorFit(_Record):
    noise: Array
    filters: Array
    misfit: float

class GaussianMethod(Enum):
    gibbs = 0
    conditional_modes = 1
    marginal_mode = 2

class GaussianProblem(_Record):
    count: float
    rows: Array
    loadings: LoadingPrior
    noise: NoisePrior
    source_cov: NoisePrior
    start_loadings: list[Array]
    start_noise: Array
    start_source_cov: Array

def run_separation(
    x: Array, model: TiledModel, starts: list[SeparationStart], schedule: Schedule, /
) -> list[SeparationResult]: ...
def fit_noise_free(
    xs: list[Array], models: list[TiledModel], starts: list[NoiseFreeFit], steps: int, /
) -> list[NoiseFreeFit]: ...
def most_non_gaussian(white: Array, /) -> Array: ...
def fit_factors(covariance: Array, factors: int, start: Array, /) -> FactorFit: ...
def run_gaussian(
    problem: GaussianProblem, method: GaussianMethod, schedule: Schedule, /
) -> tuple[Array, Array, Array, Array]: ...
def cosine_transform(series: Array, frame: int, inverse: bool, /) -> Array: ...

# rooms

cell_bins: int
most_microphones: int

class Field:
    def __init__(self, bins: int, rows: int, width: int, /) -> None: ...
    @property
    def bins(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def width(self) -> int: ...
    @staticmethod
    def of(values: Array, /) -> Field: ...
    @staticmethod
    def repeating(bins: int, values: Array, /) -> Field: ...
    def values(self) -> Array: ...
    def write_spectra(self, first_row: int, spectra: Array, /) -> None: ...
    def read_spectra(self, first_row: int, count: int, /) -> Array: ...

class Sound:
    def __init__(self, spectra: Field, reach: int, /) -> None: ...
    @property
    def x(self) -> Field: ...
    def cell_energies(self) -> Array: ...

class Directions:
    def __init__(self, sound: Sound, first_bin: int, end_bin: int, /) -> None: ...
    def onsets(self) -> Array: ...
    def likeness(self, frames: list[int], /) -> Array: ...
    def distances(self, shares: Field, run: int, /) -> Array: ...

class MixturePass(_Record):
    half_powers: int
    reach: int
    on_onsets: bool

class MixturePlan(_Record):
    passes: list[MixturePass]
    prior_frames: float | None

class Mixture:
    covariances: Final[Field]
    shares: Final[Field]
    activity: Final[Array]

class RoomState:
    covariances: Final[Field]
    powers: Final[Field]
    def __init__(self, covariances: Field, powers: Field, /) -> None: ...

class ClimbPlan(_Record):
    passes: int
    shape: float
    reach: int
    prior_frames: float | None

class RoomPrior(_Record):
    shape: float
    frames: float

class RoomPosterior:
    means: Final[Field]
    variances: Final[Array]
    between_chains: Final[Array]
    energies: Final[Array]
    last: Final[RoomState]

def cross_phases(sound: Sound, shares: Field, contrast: float, /) -> Field: ...
def direct_paths(sound: Sound, delays: Array, signs: Array, /) -> Field: ...
def fit_mixture(sound: Sound, scales: Field, activity: Array, plan: MixturePlan, /) -> Mixture: ...
def shared_out(sound: Sound, shares: Field, /) -> Field: ...
def fit_room(
    sound: Sound, rough: Field, covariances: Field | None, plan: ClimbPlan, /
) -> RoomState: ...
def precision_weighted(sound: Sound, state: RoomState, /) -> Field: ...
def images(state: RoomState, z: Field, microphone: int, /) -> Field: ...
def room_energies(state: RoomState, microphones: int, /) -> Array: ...
def overlaps(spectra: Field, /) -> Array: ...
def sharpen(spectra: Field, reach: int, /) -> None: ...
def sample_room(
    x: Field, centres: RoomState, start: RoomState, prior: RoomPrior, schedule: Schedule, /
) -> RoomPosterior: ...
