// Writes the JSON in which the emulator answers.
#pragma once
#include "instructions/printing.h"

namespace emulator {

inline std::string quoted(Text text) {
  std::string json = "\"";
  for (const char c : text) json += c == '"' || c == '\\' || u8(c) < ' ' ? printing::formatted("\\u%04x", c) : std::string(1, c);
  return json + '"';
}

template <class Items, class Spell> std::string listed(const Items& items, Spell spell) {
  std::string json;
  for (const auto& it : items) json += joined(json.empty() ? "" : ",", spell(it));
  return joined("[", json, "]");
}

inline std::string json_of(const Dim3& size) { return listed(size, [](u64 it) { return it; }); }

// The source lines of a place in the code, from the innermost outwards.
inline std::string lines_of(const Module& module, const Program& program, u32 location) {
  std::vector<Location> lines;
  for (u32 at = location; at; at = program.locations[at].caller) lines.push_back(program.locations[at]);
  return listed(lines, [&](const Location& place) {
    const auto file = module.files.find(place.file);
    return joined("[", quoted(file == module.files.end() ? "" : file->second), ",", place.line, "]");
  });
}

}  // namespace emulator
