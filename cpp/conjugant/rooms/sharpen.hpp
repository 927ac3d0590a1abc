// A filter with long frames smears its errors over their whole length, also into each talker's
// pauses. Short frames can see those pauses.
#pragma once

#include "conjugant/math/eigen.hpp"
#include "conjugant/rooms/field.hpp"

namespace conjugant::rooms {

// Shrinks the sources' short spectra (frames, 2 sources) towards their shares of their own sum, by
// as much as the smeared error outweighs what they have in common. Their sum stays as it is.
// The error is spread over `reach` frames on each side.
void sharpen(Field& spectra, Index reach);

// For each frame (row) and source, its variance given the sum of all, summed over the bins. It is
// large where the source overlaps with others.
MatrixXd overlaps(const Field& spectra);

}  // namespace conjugant::rooms
