// printf and assert, which the compiler leaves as calls.
#pragma once
#include "../checks/bounds.h"

namespace emulator::printing {

constexpr u64 MAX_OUTPUT = 8 << 20, MAX_STRING = 1 << 20;

template <class T> T read(Warp& warp, int lane, const Instruction& at, u64 address) {
  T value;
  memcpy(&value, locate(warp, lane, {at, Space::GENERIC, sizeof(T), 1, false}, address).data, sizeof(T));
  return value;
}

inline std::string string_at(Warp& warp, int lane, const Instruction& at, u64 address, u64 limit = MAX_STRING) {
  if (!address) return "(null)";
  std::string text;
  for (char c; text.size() < limit && (c = read<char>(warp, lane, at, address + text.size()));) text += c;
  return text;
}

template <class T> std::string formatted(const std::string& pattern, T value) {
  std::string text(std::max(snprintf(nullptr, 0, pattern.c_str(), value), 0), 0);
  snprintf(text.data(), text.size() + 1, pattern.c_str(), value);
  return text;
}

// Gives the number of values, as CUDA's does. Each lies at the next multiple of its size.
inline u32 print(Warp& warp, int lane, const Instruction& at, u64 format_address, u64 values) {
  const std::string format = string_at(warp, lane, at, format_address);
  std::string text;
  u32 count = 0;
  const auto next = [&]<class T>(T) {
    values = rounded_up(values, sizeof(T)) + sizeof(T), count++;
    return read<T>(warp, lane, at, values - sizeof(T));
  };
  for (const char* c = format.c_str(); *c;) {
    if (*c != '%' || c[1] == '%') {
      text += *c, c += *c == '%' ? 2 : 1;
      continue;
    }
    const char* const start = c++;
    const auto number = [&] {
      if (*c == '*') return c++, std::clamp(next(i32()), -4096, 4096);
      int value = 0;
      while (is_digit(*c)) value = std::min(10 * value + *c++ - '0', 4096);
      return value;
    };
    std::string pattern = "%";
    while (*c && strchr("-+ #0", *c)) pattern += *c++;
    if (const int width = number()) pattern += joined(width);
    const int precision = *c == '.' ? (c++, number()) : -1;
    if (precision >= 0) pattern += joined(".", precision);
    std::string length;
    while (*c && strchr("hlzjt", *c)) length += *c++;
    const std::string conversion(1, *c);
    if (*c && strchr("diouxX", *c)) {
      text += length.empty() || length[0] == 'h' ? formatted(pattern + (length == "hh" ? length : length.empty() ? "" : "h") + conversion, next(i32()))
                                                 : formatted(pattern + "ll" + conversion, (long long)next(i64()));
    } else if (*c && strchr("eEfFgGaA", *c)) {
      text += formatted(pattern + conversion, next(double()));
    } else if (*c == 'c') {
      text += formatted(pattern + conversion, next(i32()));
    } else if (*c == 'p') {
      text += formatted(pattern + conversion, reinterpret_cast<void*>(next(u64())));
    } else if (*c == 's') {
      text += formatted(pattern + conversion, string_at(warp, lane, at, next(u64()), precision < 0 ? MAX_STRING : precision).c_str());
    } else {
      text.append(start, c + (*c != 0));
    }
    c += *c != 0;
  }
  Machine& machine = *warp.machine;
  if (machine.output.size() < MAX_OUTPUT) machine.output += text;
  else machine.lost_output += text.size();
  return count;
}

}  // namespace emulator::printing
