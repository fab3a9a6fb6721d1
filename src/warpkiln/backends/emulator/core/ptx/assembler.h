// Decodes a kernel's body, and those of the functions that it may call, into a Program.
#pragma once
#include "../instructions/table.h"

namespace emulator {

class Assembler {
  static constexpr size_t MAX_DEPTH = 200;

  Module& module;
  Program& program;
  Names names = Names(module, program);
  std::vector<u32> labels;                    // Each one's pc.
  std::vector<std::vector<u32>> label_lists;  // Of labels' numbers.
  std::map<std::array<u64, 3>, u32> locations;
  u32 location = 0;

 public:
  Assembler(Module& of, Program& into, u32 kernel) : module(of), program(into) {
    program.kernel = &module.functions[kernel], program.kernel_number = kernel;
    program.routines.resize(module.functions.size());
    for (names.wanted = {kernel}; !names.wanted.empty();) {
      const u32 number = names.wanted.back();
      names.wanted.pop_back();
      if (!std::exchange(program.routines[number].is_decoded, true)) read_function(module.functions[number], program.routines[number]);
    }
    names.finish();
    for (Instruction& it : program.code) resolve(it);
  }

 private:
  void read_function(const Function& function, Routine& routine) {
    names.routine = &routine, names.open();
    routine.entry = program.code.size(), routine.frame = names.new_register(8);
    if (function.is_kernel) {
      place_arguments(function);
    } else {
      for (const Declaration& it : function.results) routine.results.push_back(slot_of(names.declare(it)));
      for (const Declaration& it : function.parameters) routine.parameters.push_back(slot_of(names.declare(it)));
    }
    Cursor cursor(function.body);
    location = 0;
    read_block(cursor);
    append({.run = calls::run_return}, "ret", cursor.peek().line);
    names.close();
  }

  void place_arguments(const Function& kernel) {
    for (const Declaration& it : kernel.parameters) {
      program.parameters.push_back({rounded_up(program.argument_bytes, it.alignment), it.size, {}});
      program.argument_bytes = program.parameters.back().offset + it.size;
      if (program.argument_bytes > Program::MAX_PARAMETER_BYTES) throw Unreadable{"the parameters are past the limit of 32 KiB", kernel.body->line};
    }
    program.arguments = Memory(program.argument_bytes, 1024);
    for (size_t i = 0; i < kernel.parameters.size(); i++)
      names.define(kernel.parameters[i].name, {Symbol::ADDRESS, Program::FIRST_PARAMETER + program.parameters[i].offset, program.parameters[i].size, Space::PARAMETER});
  }

  // A branch may come before its label.
  void declare_labels(Cursor cursor) {
    while (!cursor.is("}")) {
      if (cursor.is("{")) cursor.skip_braces();
      else if (const Token& it = cursor.take(); it.kind == Token::NAME && cursor.skip(":")) names.define(it.text, new_label(cursor.is(".branchtargets")));
    }
  }

  Symbol new_label(bool is_list) {
    if (is_list) return label_lists.emplace_back(), Symbol{Symbol::LABEL_LIST, label_lists.size() - 1};
    return labels.emplace_back(), Symbol{Symbol::LABEL, labels.size() - 1};
  }

  void read_block(Cursor& cursor) {
    if (names.depth() > MAX_DEPTH) cursor.fail("the braces are nested too deeply");
    cursor.expect("{"), names.open();
    declare_labels(cursor);
    while (!cursor.skip("}")) {
      if (cursor.is("{")) read_block(cursor);
      else if (cursor.is(".loc")) read_location(cursor);
      else if (cursor.is(".pragma") || cursor.is(";")) cursor.skip_past(";");
      else if (cursor.peek().kind == Token::DOTTED) read_declarations(cursor);
      else if (cursor.after_next().text == ":") read_label(cursor);
      else read_instruction(cursor);
    }
    names.close();
  }

  void read_declarations(Cursor& cursor) {
    while (cursor.skip(".extern") || cursor.skip(".visible")) {}
    DeclarationReader reader(cursor);
    do {
      const Declaration it = reader.next();
      if (it.space != Space::GLOBAL && it.space != Space::CONSTANT) names.declare(it);
      else names.define(it.name, {Symbol::ADDRESS, u64(module.add_variable(cursor, it, program.variables.emplace_back()).memory.data()), it.size, it.space});
    } while (cursor.skip(","));
    cursor.expect(";");
  }

  void read_label(Cursor& cursor) {
    const Symbol label = label_named(cursor);
    cursor.expect(":");
    if (label.kind == Symbol::LABEL) labels[label.value] = program.code.size();
    if (cursor.is(".callprototype") || cursor.is(".calltargets")) cursor.skip_past(";");
    if (label.kind != Symbol::LABEL_LIST) return;
    for (cursor.expect(".branchtargets"); !cursor.skip(";"); cursor.skip(",")) {
      const Symbol target = label_named(cursor);
      if (target.kind != Symbol::LABEL) cursor.fail("expected a label");
      label_lists[label.value].push_back(target.value);
    }
  }

  Symbol label_named(Cursor& cursor) {
    const Symbol* const found = names.find(cursor.name());
    if (!found || (found->kind != Symbol::LABEL && found->kind != Symbol::LABEL_LIST)) cursor.fail("expected a label");
    return *found;
  }

  // The place that a line was inlined at is that of an earlier .loc, which may have been inlined too.
  void read_location(Cursor& cursor) {
    const u32 line = cursor.take().line;
    const auto place = [&] { return std::array{cursor.integer(~u32(0)), cursor.integer(~u32(0)), cursor.integer(~u32(0))}; };
    const auto add = [&](const std::array<u64, 3>& where, u32 caller) {
      program.locations.push_back({u32(where[0]), u32(where[1]), caller});
      return locations[where] = program.locations.size() - 1;
    };
    const auto own = place();
    u32 caller = 0;
    while (cursor.peek().line == line && !cursor.is("}")) {
      if (cursor.take().text != "inlined_at") continue;
      const auto outer = place();
      caller = locations.contains(outer) ? locations[outer] : add(outer, 0);
    }
    location = add(own, caller);
  }

  void read_instruction(Cursor& cursor) {
    Statement statement(cursor);
    std::optional<Decoder> decoder;
    try {
      decoder.emplace(statement, module, names);
      const Decode decode = decoder_of(statement.opcode);
      Decoder::require(decode), decode(*decoder), decoder->finish();
    } catch (const Unsupported& it) {
      Instruction refusal = {.run = refuse, .more = std::make_shared<std::string>(joined(statement.spelling(), it.reason.empty() ? "" : " ", it.reason))};
      if (decoder) refusal.guard = decoder->it.guard, refusal.is_guard_negated = decoder->it.is_guard_negated;
      return append(std::move(refusal), "", statement.line);
    }
    for (Instruction& it : decoder->before) append(std::move(it), statement.opcode, statement.line);
    append(std::move(decoder->it), statement.opcode, statement.line);
  }

  static void refuse(Warp& warp, const Instruction& at) {
    fail(warp, first_of(warp.lanes), at, "unsupported", joined("the emulator cannot run ", at.details<std::string>(), ". Run this kernel on a GPU"));
  }

  void append(Instruction it, Text opcode, u32 line) {
    if (program.code.size() >= Stamp::MAX_PC) throw Unreadable{"the kernel has too many instructions", line};
    it.pc = program.code.size();
    program.code.push_back(std::move(it));
    program.origins.push_back({location, line, opcode});
  }

  void resolve(Instruction& it) const {
    if (it.run == control::branch && (it.target = labels[it.target]) == it.pc) it.run = control::loop_for_ever;
    if (it.run != control::branch_by_index) return;
    auto targets = label_lists[it.target];
    for (u32& target : targets) target = labels[target];
    it.more = std::make_shared<std::vector<u32>>(std::move(targets));
  }
};

}  // namespace emulator
