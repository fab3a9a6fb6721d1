// PTX's types and state spaces.
#pragma once
#include "lexer.h"

namespace emulator {

struct Type {
  enum Kind : u8 { NONE, PREDICATE, BITS, UNSIGNED, SIGNED, FLOAT } kind = NONE;
  u8 bits = 0;      // Of one element.
  u8 count = 1;     // 2 for the pairs.
  u8 exponent = 0;  // A float's bits of exponent.
  u8 mantissa = 0;  // And of mantissa. tf32 has fewer than fit.

  bool operator==(const Type&) const = default;
  constexpr int bytes() const { return (bits * count + 7) / 8; }
  constexpr bool is_float() const { return kind == FLOAT; }
  constexpr bool is_signed() const { return kind == SIGNED; }
  constexpr bool is_integer() const { return kind >= BITS && kind <= SIGNED; }
  constexpr Type element() const { return {kind, bits, 1, exponent, mantissa}; }
  constexpr Type pair() const { return {kind, bits, 2, exponent, mantissa}; }
};

constexpr Type PRED = {Type::PREDICATE, 1}, B16 = {Type::BITS, 16}, B32 = {Type::BITS, 32}, B64 = {Type::BITS, 64};
constexpr Type S32 = {Type::SIGNED, 32}, U32 = {Type::UNSIGNED, 32};
constexpr Type F16 = {Type::FLOAT, 16, 1, 5, 10}, BF16 = {Type::FLOAT, 16, 1, 8, 7}, TF32 = {Type::FLOAT, 32, 1, 8, 10};
constexpr Type F32 = {Type::FLOAT, 32, 1, 8, 23}, F64 = {Type::FLOAT, 64, 1, 11, 52};
constexpr Type E4M3 = {Type::FLOAT, 8, 1, 4, 3}, E5M2 = {Type::FLOAT, 8, 1, 5, 2};

// Of a name without its dot. The kind is NONE if it names no type.
inline Type type_named(Text name) {
  static const auto known = [] {
    std::map<std::string, Type, std::less<>> all = {{"pred", PRED}, {"tf32", TF32}, {"f32", F32}, {"f64", F64}, {"b1", {Type::BITS, 1}}, {"b128", {Type::BITS, 128}}};
    for (const auto& [name, type] : {std::pair{"f16", F16}, {"bf16", BF16}, {"e4m3", E4M3}, {"e5m2", E5M2}})
      all[name] = type, all[joined(name, "x2")] = type.pair();
    for (const auto& [letter, kind] : {std::pair{"b", Type::BITS}, {"u", Type::UNSIGNED}, {"s", Type::SIGNED}}) {
      for (const u8 bits : {4, 8, 16, 32, 64}) all[joined(letter, bits)] = {kind, bits};
      all[joined(letter, "16x2")] = {kind, 16, 2};
    }
    return all;
  }();
  const auto found = known.find(name);
  return found == known.end() ? Type() : found->second;
}

// A literal's bits as a value of a type.
inline u64 bits_as(Literal it, Type type) {
  if (it.kind == Literal::INTEGER && (type == F32 || type == F64)) it = {Literal::DOUBLE, std::bit_cast<u64>(double(i64(it.bits)))};
  if (it.kind == Literal::DOUBLE && type.bytes() == 4) return std::bit_cast<u32>(float(std::bit_cast<double>(it.bits)));
  if (it.kind == Literal::SINGLE && type == F64) return std::bit_cast<u64>(double(std::bit_cast<float>(u32(it.bits))));
  return it.bits;
}

enum class Space : u8 { GENERIC, GLOBAL, CONSTANT, PARAMETER, SHARED, LOCAL, REGISTER };

// Global, constant and a kernel's parameter addresses are the host's own. The other generic ones lie in these windows.
// A shared address is an offset in the block's own memory, and has the rank plus 1 above that if it is mapped to a block.
constexpr u64 SHARED_WINDOW = u64(1) << 56, LOCAL_WINDOW = u64(2) << 56, FUNCTION_WINDOW = u64(3) << 56;
constexpr int RANK_SHIFT = 24;

}  // namespace emulator
