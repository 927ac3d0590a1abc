// A first separation, which needs no prior: by the third and fourth cumulants (Comon 1994).
#pragma once

#include "conjugant/math/eigen.hpp"

namespace conjugant {

// The rotation, with a row for each source, that takes centred white data far from normal.
MatrixXd most_non_gaussian(MatrixXd white);

}  // namespace conjugant
