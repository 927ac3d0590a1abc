#include "conjugant/separation/basis.hpp"

#include <complex>
#include <numbers>
#include <vector>

#include "conjugant/math/eigen.hpp"
// clang-format off
#include <unsupported/Eigen/FFT>
// clang-format on

namespace conjugant {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// exp(-iπ · turns(j)) for j < count.
template <class F>
Signal phases(Index count, F turns) {
  Signal result(count);
  for (Index j = 0; j < count; ++j)
    result[j] = std::polar(1.0, -std::numbers::pi * turns(double(j)));
  return result;
}

// The forward transform of one length. Eigen's costs n times the sum of its prime factors, so a
// length with a large one becomes a convolution, by Bluestein's jk = (j² + k² - (k - j)²)/2.
class Fourier {
 public:
  explicit Fourier(Index n) {
    Index rest = std::max<Index>(n, 1);
    for (Index factor = 2; factor < 40; ++factor)
      while (rest % factor == 0) rest /= factor;
    if (rest == 1) return;
    chirp_ = phases(n, [n](double j) { return double(Index(j) * Index(j) % (2 * n)) / double(n); });
    kernel_.resize(std::bit_ceil(std::size_t(2 * n)));
    for (Index j = 0; j < n; ++j)
      kernel_[j] = kernel_[(kernel_.size() - j) % kernel_.size()] =
          conj(chirp_[j]) / double(kernel_.size());
    direct(kernel_);
  }

  void operator()(Signal& x) {
    if (chirp_.empty()) return direct(x);
    for (std::size_t j = 0; j < chirp_.size(); ++j) x[j] *= chirp_[j];
    x.resize(kernel_.size());
    direct(x);
    for (std::size_t j = 0; j < x.size(); ++j) x[j] = conj(x[j] * kernel_[j]);
    direct(x);
    x.resize(chirp_.size());
    for (std::size_t j = 0; j < x.size(); ++j) x[j] = conj(x[j]) * chirp_[j];
  }

 private:
  void direct(Signal& x) {
    if (x.size() < 2) return;
    out_.resize(x.size());
    fft_.fwd(out_.data(), x.data(), std::ssize(x));
    x.swap(out_);
  }

  Eigen::FFT<double> fft_;
  Signal chirp_, kernel_, out_;
};

}  // namespace

class Basis::Plans {
 public:
  Plans(Index frame, Index last)
      : window(phases(frame / 2, [=](double j) { return -(1 + (2 * j + 1) / double(frame)) / 4; })),
        frame_(frame),
        last_(last),
        half_(frame / 2),
        whole_(last),
        before_(phases(frame / 2, [=](double j) { return (j + 0.25) / double(frame); })),
        after_(phases(frame / 2, [=](double k) { return k / double(frame); })),
        turn_(phases(last, [=](double k) { return k / double(2 * last); })) {}

  // The DCT-IV of one frame, which is its own inverse: even at the left end, odd at the right.
  void transform_frame(double* x) {
    work_.resize(frame_ / 2);
    for (Index j = 0; j < frame_ / 2; ++j)
      work_[j] = Complex(x[2 * j], x[frame_ - 1 - 2 * j]) * before_[j];
    half_(work_);
    const double scale = std::sqrt(2 / double(frame_));
    for (Index k = 0; k < frame_ / 2; ++k) {
      const Complex value = scale * work_[k] * after_[k];
      x[2 * k] = value.real(), x[frame_ - 1 - 2 * k] = -value.imag();
    }
  }

  // The last block is even at both ends: the DCT-II, by Makhoul's reordering, or its transpose.
  void transform_last(double* x, bool inverse) {
    const auto place = [&](Index j) { return j % 2 ? last_ - 1 - j / 2 : j / 2; };
    const auto turned = [&](Index k) { return std::sqrt((k ? 2 : 1) / double(last_)) * turn_[k]; };
    work_.resize(last_);
    for (Index j = 0; j < last_; ++j)
      inverse ? work_[j] = x[j] * turned(j) : work_[place(j)] = x[j];
    whole_(work_);
    for (Index j = 0; j < last_; ++j)
      x[j] = (inverse ? work_[place(j)] : work_[j] * turned(j)).real();
  }

  const Signal window;  // (falling, rising) at each distance from a boundary

 private:
  const Index frame_, last_;
  Fourier half_, whole_;
  const Signal before_, after_, turn_;
  Signal work_;
};

Basis::Basis(Index length, Index frame)
    : frame_(frame), full_blocks_(frame ? std::max<Index>(length - frame / 2, 0) / frame : 0) {
  if (frame)
    plans_ = std::make_unique<Plans>(full_blocks_ ? frame : 0, length - full_blocks_ * frame);
}

Basis::~Basis() = default;

void Basis::fold(double* x, double direction) const {
  for (Index block = 1; block <= full_blocks_; ++block) {
    for (Index i = 0; i < frame_ / 2; ++i) {
      double &right = x[block * frame_ + i], &left = x[block * frame_ - 1 - i];
      const double rising = plans_->window[i].imag(),
                   falling = direction * plans_->window[i].real(), old = right;
      right = rising * old + falling * left;
      left = rising * left - falling * old;
    }
  }
}

void Basis::analyse(double* x) const {
  if (!plans_) return;
  fold(x, 1);
  for (Index block = 0; block < full_blocks_; ++block) plans_->transform_frame(x + block * frame_);
  plans_->transform_last(x + full_blocks_ * frame_, false);
}

void Basis::synthesise(double* x) const {
  if (!plans_) return;
  for (Index block = 0; block < full_blocks_; ++block) plans_->transform_frame(x + block * frame_);
  plans_->transform_last(x + full_blocks_ * frame_, true);
  fold(x, -1);
}

}  // namespace conjugant
