// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).
#pragma once

#include "conjugant/runtime/lanes.hpp"

namespace conjugant {

using Key = std::uint64_t;

template <class Bits>
struct RandomBlock {
  Bits low, high;
};

// 128 random bits for the counter (low, high). Each 32-bit word lives in the low half of a 64-bit
// lane; what the upper half holds is ignored.
template <class Bits>
CONJUGANT_INLINE RandomBlock<Bits> philox(Key key, const Bits& low, const Bits& high) {
  Bits x0 = low, x1 = low >> 32, x2 = high, x3 = high >> 32;
  std::conditional_t<is_scalar<Bits>, Bits, BitsRegister> k0{}, k1{};
  k0 += key, k1 += key >> 32;
  CONJUGANT_UNROLL
  for (int round = 0; round < 10; ++round) {
    const Bits first = multiply_low(x0, 0xD2511F53), second = multiply_low(x2, 0xCD9E8D57);
    x0 = (second >> 32) ^ (x1 ^ k0);
    x2 = (first >> 32) ^ (x3 ^ k1);
    x1 = second;
    x3 = first;
    k0 += 0x9E3779B9;
    k1 += 0xBB67AE85;
  }
  return {(x0 & 0xffffffff) | (x1 << 32), (x2 & 0xffffffff) | (x3 << 32)};
}

}  // namespace conjugant
