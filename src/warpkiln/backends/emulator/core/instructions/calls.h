// Calls. Each function has registers of its own in every warp, which a lane saves only if it enters the function again.
#pragma once
#include "control.h"
#include "printing.h"

namespace emulator::calls {

struct Site {
  std::vector<Slot> results, arguments;
  Operand frame;  // The caller's.
};

inline u8* bytes_of(Warp& warp, int lane, const Slot& slot, u64 frame) {
  return slot.in_register ? warp.cell(slot.in_register, lane) : warp.threads[lane].stack.data() + frame + slot.offset;
}

using Values = std::vector<std::string>;

inline Values read_slots(Warp& warp, int lane, const std::vector<Slot>& slots, u64 frame) {
  Values values;
  for (const Slot& it : slots) values.emplace_back(reinterpret_cast<const char*>(bytes_of(warp, lane, it, frame)), it.size);
  return values;
}

inline void write_slots(Warp& warp, int lane, const std::vector<Slot>& slots, u64 frame, const Values& values) {
  for (size_t i = 0; i < std::min(slots.size(), values.size()); i++)
    memcpy(bytes_of(warp, lane, slots[i], frame), values[i].data(), std::min<u64>(slots[i].size, values[i].size()));
}

// Local memory starts out with every bit set, which is a NaN or -1.
inline void push_frame(Warp& warp, int lane, const Routine& routine, const Instruction& at) {
  auto& stack = warp.threads[lane].stack;
  const u64 frame = rounded_up(stack.size(), routine.frame_alignment);
  if (frame + routine.frame_bytes + 16 * warp.threads[lane].calls.size() > Program::MAX_LOCAL_BYTES)
    fail(warp, lane, at, "crash", "stack overflow: a thread has at most 512 KiB of local memory");
  stack.resize(frame + routine.frame_bytes, POISON);
  warp.set(routine.frame, lane, frame);
}

// Calls `visit` with each of a lane's cells among a routine's registers.
template <class Visit> void each_cell(Warp& warp, int lane, const Routine& routine, Visit visit) {
  for (const Operand it : routine.registers) visit(warp.cell(it, lane), it.cell);
}

inline void enter(Warp& warp, int lane, const Instruction& at, const Routine& routine) {
  const Site& site = at.details<Site>();
  Thread& thread = warp.threads[lane];
  const Values arguments = read_slots(warp, lane, site.arguments, warp.get(site.frame, lane));
  Call call = {&at, &routine, thread.stack.size(), {}};
  if (std::any_of(thread.calls.rbegin(), thread.calls.rend(), [&](const Call& it) { return it.routine == &routine; }))
    each_cell(warp, lane, routine, [&](const u8* cell, int size) { call.saved.insert(call.saved.end(), cell, cell + size); });
  push_frame(warp, lane, routine, at);
  thread.calls.push_back(std::move(call));
  write_slots(warp, lane, routine.parameters, warp.get(routine.frame, lane), arguments);
  warp.park(bit(lane), routine.entry, Group::READY);
}

// An indirect call has the address as its operand.
inline void run_call(Warp& warp, const Instruction& at) {
  const auto& routines = warp.machine->program.routines;
  control::count_step(warp, at, ~u32(0));
  warp.has_called = true, warp.stop_at = warp.pc;
  for (int lane : each(warp.lanes)) {
    const u64 offset = at.operands.empty() ? 16 * at.target : warp.get(at.operands[0], lane) - FUNCTION_WINDOW, number = offset / 16;
    if (offset % 16 || number >= routines.size() || !routines[number].is_decoded || number == warp.machine->program.kernel_number)
      fail(warp, lane, at, "crash", "a call through a pointer that leads to no function of this module");
    enter(warp, lane, at, routines[number]);
  }
}

inline void run_return(Warp& warp, const Instruction&) {
  Lanes exiting = warp.lanes;
  for (int lane : each(warp.has_called ? warp.lanes : 0)) {
    Thread& thread = warp.threads[lane];
    if (thread.calls.empty()) continue;
    exiting &= ~bit(lane);
    const Call& call = thread.calls.back();
    const Site& site = call.site->details<Site>();
    const Values results = read_slots(warp, lane, call.routine->results, warp.get(call.routine->frame, lane));
    if (const u8* saved = call.saved.data(); !call.saved.empty())
      each_cell(warp, lane, *call.routine, [&](u8* cell, int size) { memcpy(cell, std::exchange(saved, saved + size), size); });
    thread.stack.resize(call.stack_bytes);
    write_slots(warp, lane, site.results, warp.get(site.frame, lane), results);
    warp.park(bit(lane), call.site->pc + 1, Group::READY);
    thread.calls.pop_back();
  }
  if (exiting) control::exit_lanes(warp, exiting);
}

// A function that the driver provides. It takes and gives words.
template <u64 (*FUNCTION)(Warp&, int lane, const Instruction&, const std::array<u64, 5>&)> void run_built_in(Warp& warp, const Instruction& at) {
  const Site& site = at.details<Site>();
  for (int lane : each(warp.lanes)) {
    std::array<u64, 5> words = {};
    const Values given = read_slots(warp, lane, site.arguments, warp.get(site.frame, lane));
    for (size_t i = 0; i < std::min(given.size(), words.size()); i++) memcpy(&words[i], given[i].data(), std::min<size_t>(given[i].size(), 8));
    const u64 result = FUNCTION(warp, lane, at, words);
    write_slots(warp, lane, site.results, warp.get(site.frame, lane), {std::string(reinterpret_cast<const char*>(&result), 8)});
  }
}

inline u64 vprintf(Warp& warp, int lane, const Instruction& at, const std::array<u64, 5>& words) { return printing::print(warp, lane, at, words[0], words[1]); }

inline u64 assert_fail(Warp& warp, int lane, const Instruction& at, const std::array<u64, 5>& words) {
  fail(warp, lane, at, "assert", joined("assertion `", printing::string_at(warp, lane, at, words[0]), "` failed"));
}

inline std::vector<Slot> take_slots(Decoder& d, bool are_results) {
  std::vector<Slot> slots;
  if (!d.left() || d.peek().form != Argument::LIST) return slots;
  for (const Term& term : d.take().terms) {
    const Symbol* const symbol = term.name.empty() && !are_results ? nullptr : &d.symbol_of(term.name);
    d.require(!symbol || symbol->kind == Symbol::REGISTER || symbol->kind == Symbol::IN_FRAME);
    slots.push_back(symbol ? slot_of(*symbol) : Slot{0, 8, d.names.constant(term.literal.bits, 8)});
  }
  return slots;
}

inline void call(Decoder& d) {
  d.has("uni");
  Site site = {take_slots(d, true), {}, d.names.routine->frame};
  const Term& callee = d.take(Argument::PLAIN).terms[0];
  site.arguments = take_slots(d, false);
  d.it.more = std::make_shared<Site>(std::move(site));
  d.it.run = run_call;
  const auto& functions = d.module.functions;
  if (d.symbol_of(callee.name).kind == Symbol::REGISTER) {
    d.it.operands.push_back(d.value(callee, B64));
    d.skip();  // The prototype.
    for (u32 number = 0; number < functions.size(); number++)
      if (functions[number].body && !functions[number].is_kernel) d.names.wanted.push_back(number);
    return;
  }
  d.require(d.module.function_numbers.contains(callee.name));
  d.it.target = d.module.function_numbers[callee.name];
  if (functions[d.it.target].body) d.require(!functions[d.it.target].is_kernel), d.names.wanted.push_back(d.it.target);
  else if (callee.name == "vprintf") d.it.run = run_built_in<vprintf>;
  else if (callee.name == "__assertfail") d.it.run = run_built_in<assert_fail>;
  else d.refuse(joined("of ", callee.name, ", which is not in the PTX"));
}

inline void ret(Decoder& d) { d.has("uni"), d.it.run = run_return; }

inline const Family FAMILY = {{"call", call}, {"ret", ret}};

}  // namespace emulator::calls
