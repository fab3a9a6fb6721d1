// Integers, sets of lanes, and a counted pointer.
#pragma once
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace emulator {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using Text = std::string_view;
using Dim3 = std::array<u64, 3>;

constexpr int WARP = 32;
using Lanes = u32;
constexpr Lanes ALL_LANES = ~Lanes(0);

constexpr Lanes bit(int lane) { return Lanes(1) << lane; }
constexpr int first_of(Lanes lanes) { return std::countr_zero(lanes); }
constexpr u64 low_bits(int count) { return count >= 64 ? ~u64(0) : (u64(1) << count) - 1; }
constexpr i64 sign_extended(u64 value, int bits) { return i64(value << (64 - bits)) >> (64 - bits); }
constexpr u64 rounded_up(u64 value, u64 multiple) { return (value + multiple - 1) / multiple * multiple; }
constexpr u64 volume(const Dim3& size) { return size[0] * size[1] * size[2]; }
constexpr Dim3 index_in(const Dim3& size, u64 number) { return {number % size[0], number / size[0] % size[1], number / size[0] / size[1]}; }

// for (int lane : each(lanes))
struct each {
  Lanes left;
  explicit each(Lanes lanes) : left(lanes) {}
  each begin() const { return *this; }
  each end() const { return each(0); }
  int operator*() const { return first_of(left); }
  void operator++() { left &= left - 1; }
  bool operator!=(each other) const { return left != other.left; }
};

inline void append(std::string& text, Text part) { text += part; }
inline void append(std::string& text, const Dim3& index) {
  text += "(" + std::to_string(index[0]) + ", " + std::to_string(index[1]) + ", " + std::to_string(index[2]) + ")";
}
template <std::integral T> void append(std::string& text, T number) { text += std::to_string(number); }

template <class... Parts> std::string joined(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

inline std::string hex(u64 number) {
  char digits[24];
  snprintf(digits, sizeof digits, "%#llx", (unsigned long long)number);
  return digits;
}

inline std::string counted(u64 count, Text what) { return joined(count, " ", what, count == 1 ? "" : "s"); }

// Shares a value, and copies it before a change if anyone else has it. Unlike shared_ptr's, its count is not atomic.
template <class T> class Shared {
  struct Box {
    T value;
    u32 owners;
  }* box = nullptr;

 public:
  Shared() = default;
  Shared(const Shared& other) : box(other.box) {
    if (box) box->owners++;
  }
  Shared(Shared&& other) noexcept : box(std::exchange(other.box, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(box, other.box);
    return *this;
  }
  ~Shared() {
    if (box && !--box->owners) destroy(box);
  }

  explicit operator bool() const { return box; }
  bool operator==(const Shared&) const = default;
  const T& operator*() const { return box->value; }
  const T* operator->() const { return &box->value; }

  T& edit() {
    if (!box || box->owners > 1) {
      Box* const own = new Box{box ? box->value : T(), 1};
      if (box) box->owners--;
      box = own;
    }
    return box->value;
  }

 private:
  [[gnu::noinline]] static void destroy(Box* box) { delete box; }
};

// Zeroed memory whose pages cost nothing until they are used.
class Memory {
  struct Free {
    void operator()(void* start) const { free(start); }
  };
  std::unique_ptr<void, Free> start;
  u8* aligned = nullptr;

 public:
  Memory() = default;
  Memory(u64 size, u64 alignment) : start(calloc(1, size + alignment)) {
    if (!start) throw std::bad_alloc();
    aligned = reinterpret_cast<u8*>(rounded_up(u64(start.get()), alignment));
  }
  u8* data() const { return aligned; }
};

}  // namespace emulator
