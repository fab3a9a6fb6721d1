// Every opcode. To add an instruction, write its function in its family's file and enter it in the list at that file's end.
#pragma once
#include "arithmetic.h"
#include "atomics.h"
#include "barriers.h"
#include "bits.h"
#include "calls.h"
#include "collectives.h"
#include "comparisons.h"
#include "control.h"
#include "conversions.h"
#include "copies.h"
#include "matrices.h"
#include "mbarriers.h"
#include "moves.h"
#include "wgmma.h"

namespace emulator {

// Null if there is none.
inline Decode decoder_of(Text opcode) {
  static const auto all = [] {
    std::unordered_map<Text, Decode> found;
    for (const Family* family : {&arithmetic::FAMILY, &atomics::FAMILY, &barriers::FAMILY, &bits::FAMILY, &calls::FAMILY, &collectives::FAMILY,
                                 &comparisons::FAMILY, &control::FAMILY, &conversions::FAMILY, &copies::FAMILY, &floats::FAMILY, &integers::FAMILY,
                                 &matrices::FAMILY, &mbarriers::FAMILY, &memory::FAMILY, &moves::FAMILY, &wgmma::FAMILY})
      found.insert(family->begin(), family->end());
    return found;
  }();
  const auto found = all.find(opcode);
  return found == all.end() ? nullptr : found->second;
}

}  // namespace emulator
