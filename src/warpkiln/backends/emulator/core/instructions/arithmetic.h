// The instructions that integers and floats share.
#pragma once
#include "floats.h"
#include "integers.h"

namespace emulator::arithmetic {

template <void (*OF_INTEGERS)(Decoder&, Type), void (*OF_FLOATS)(Decoder&, Type)> void either(Decoder& d) {
  const Type type = d.it.type = d.type();
  (type.is_float() ? OF_FLOATS : OF_INTEGERS)(d, type);
}

inline const Family FAMILY = {
    {"add", either<integers::add, floats::add>},
    {"sub", either<integers::sub, floats::sub>},
    {"mul", either<integers::mul, floats::mul>},
    {"mad", either<integers::mad, floats::fma>},
    {"div", either<integers::div, floats::div>},
    {"abs", either<integers::abs, floats::abs>},
    {"neg", either<integers::neg, floats::neg>},
    {"min", either<integers::extreme<false>, floats::extreme<false>>},
    {"max", either<integers::extreme<true>, floats::extreme<true>>},
};

}  // namespace emulator::arithmetic
