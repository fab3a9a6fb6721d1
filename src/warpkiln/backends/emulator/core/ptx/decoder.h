// What an instruction's own function uses to decode it: it takes the modifiers and the operands that it knows.
// Whatever is left over makes the instruction unsupported, so nothing is ever guessed.
#pragma once
#include "../instructions/special_registers.h"
#include "lanewise.h"
#include "names.h"
#include "statement.h"

namespace emulator {

class Decoder {
  Statement& statement;
  std::vector<Text> modifiers = statement.modifiers;
  size_t next = 0;

 public:
  Module& module;
  Names& names;
  Instruction it;
  std::vector<Instruction> before;  // Helpers that compute its operands.

  Decoder(Statement& written, Module& of, Names& in_scope) : statement(written), module(of), names(in_scope) {
    if (!statement.guard) return;
    it.is_guard_negated = std::exchange(statement.guard->is_negated, false);
    it.guard = value(*statement.guard, PRED);
  }

  [[noreturn]] static void refuse(std::string reason = "") { throw Unsupported{std::move(reason)}; }
  static void require(bool condition) {
    if (!condition) refuse();
  }

  void finish() const {
    if (!modifiers.empty()) refuse(joined("with .", modifiers[0]));
    if (next < statement.arguments.size()) refuse(joined("with ", statement.arguments.size(), " operands"));
    require(it.run);
  }

  // ---- Modifiers

  bool has(Text modifier) {
    const auto found = std::ranges::find(modifiers, modifier);
    return found != modifiers.end() && (modifiers.erase(found), true);
  }

  // The place in `options` of the first modifier that is among them, or -1.
  int maybe(std::initializer_list<Text> options) {
    for (const Text modifier : modifiers)
      if (const auto found = std::ranges::find(options, modifier); found != options.end()) return has(modifier), found - options.begin();
    return -1;
  }
  int one_of(std::initializer_list<Text> options) {
    const int found = maybe(options);
    return require(found >= 0), found;
  }

  // The rest of the first modifier that starts so.
  std::optional<Text> starting(Text start) {
    for (const Text modifier : modifiers)
      if (modifier.starts_with(start)) return has(modifier), modifier.substr(start.size());
    return {};
  }

  Type maybe_type() {
    for (const Text modifier : modifiers)
      if (const Type type = type_named(modifier); type.kind) return has(modifier), type;
    return {};
  }
  Type type() {
    const Type found = maybe_type();
    return require(found.kind), found;
  }

  Space space() {
    constexpr Space SPACES[] = {Space::GENERIC, Space::GLOBAL,   Space::SHARED,    Space::SHARED,    Space::SHARED,
                                Space::LOCAL,   Space::CONSTANT, Space::PARAMETER, Space::PARAMETER, Space::PARAMETER};
    return SPACES[1 + maybe({"global", "shared", "shared::cta", "shared::cluster", "local", "const", "param", "param::entry", "param::func"})];
  }

  Scope scope(Scope otherwise) {
    const int found = maybe({"cta", "cluster", "gpu", "sys"});
    return found < 0 ? otherwise : Scope(std::min(found, 2));
  }

  // Takes .relaxed, .acquire and the like, and a scope.
  Ordering ordering(Ordering otherwise) {
    const int found = maybe({"weak", "relaxed", "volatile", "acquire", "release", "acq_rel", "sc"});
    Ordering how = found < 0 ? otherwise : Ordering{found > 0, found == 3 || found > 4, found >= 4};
    how.scope = scope(Scope::DEVICE);
    return how;
  }

  // Takes what bears only on caches. Gives whether there is an operand for it, which `skip` must take.
  bool cache_hints() {
    const bool has_operand = has("L2::cache_hint");
    while (starting("L1::") || starting("L2::") || maybe({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "mmio"}) >= 0) {}
    return has_operand;
  }

  // ---- Operands, which are taken in order and appended to the instruction's

  size_t left() const { return statement.arguments.size() - next; }
  const Argument& peek() const {
    if (!left()) refuse("with so few operands");
    return statement.arguments[next];
  }
  const Argument& take() { return peek(), statement.arguments[next++]; }
  const Argument& take(Argument::Form form) { return require(peek().form == form), take(); }
  void skip(bool is_there = true) {
    if (is_there) take();
  }

  u64 immediate() {
    const Term& term = take(Argument::PLAIN).terms[0];
    return require(term.name.empty() && !term.literal.kind), term.literal.bits;
  }

  // With `is_loose`, a register may be wider than the type.
  void result(const Term& term, Type type, bool is_loose = false) {
    require(it.written == it.operands.size() && !term.is_negated && term.component.empty());
    const Symbol* const symbol = term.name == "_" ? nullptr : &symbol_of(term.name);
    require(!symbol || symbol->kind == Symbol::REGISTER);
    it.operands.push_back(symbol ? fitting(symbol->operand, type, is_loose) : names.new_register(cell_for(type)));
    it.written++;
  }
  void result(Type type, bool is_loose = false) { result(take(Argument::PLAIN).terms[0], type, is_loose); }

  // For d|p, of which the predicate may be left out.
  void result_and_predicate(Type type) {
    const Argument& both = take();
    require(both.form == Argument::PLAIN || both.form == Argument::PAIR);
    result(both.terms[0], type);
    result(both.form == Argument::PAIR ? both.terms[1] : Term{.name = "_"}, PRED);
  }

  void source(Type type, bool is_loose = false) {
    const Argument& argument = take();
    require(argument.form == Argument::PLAIN || (argument.form == Argument::VECTOR && argument.terms.size() == 1));
    const Operand found = value(argument.terms[0], type, is_loose);
    it.operands.push_back(argument.offset ? sum(found, argument.offset) : found);
  }
  void source_or(Type type, u64 otherwise) {
    if (left()) source(type);
    else it.operands.push_back(type == PRED ? names.predicate(otherwise) : names.constant(otherwise, cell_for(type)));
  }

  // One value, or several in braces. Both give how many.
  u32 results(Type type, bool is_loose = false) {
    const auto& terms = several();
    for (const Term& term : terms) result(term, type, is_loose);
    return terms.size();
  }
  u32 sources(Type type, bool is_loose = false) {
    const auto& terms = several();
    for (const Term& term : terms) it.operands.push_back(value(term, type, is_loose));
    return terms.size();
  }

  // Sets one of the instruction's offsets. Gives the coordinates that follow a tensor map.
  std::vector<Term> address(int number, Space space, bool has_coordinates = false) {
    const Argument& argument = take(Argument::ADDRESS);
    require(has_coordinates || argument.terms.size() == 1);
    const Term& base = argument.terms[0];
    const Symbol* const symbol = base.name.empty() ? nullptr : &symbol_of(base.name);
    const bool is_in_frame = symbol && symbol->kind == Symbol::IN_FRAME;
    it.offsets[number] = u64(argument.offset) + (is_in_frame ? symbol->value : 0);
    if (symbol && space == Space::GENERIC) it.offsets[number] += is_in_frame ? LOCAL_WINDOW : window_of(symbol->space);
    it.operands.push_back(is_in_frame ? names.routine->frame : symbol && symbol->kind == Symbol::REGISTER ? symbol->operand : value(base, B64));
    require(it.operands.back().cell <= 8);
    return {argument.terms.begin() + 1, argument.terms.end()};
  }

  // What makes an address in a space generic.
  u64 window_of(Space space) const { return space == Space::PARAMETER ? names.parameter_window() : fixed_window_of(space); }
  static u64 fixed_window_of(Space space) { return space == Space::SHARED ? SHARED_WINDOW : space == Space::LOCAL ? LOCAL_WINDOW : 0; }

  const Symbol& symbol_of(Text name) {
    const Symbol* const found = names.find(name);
    if (!found) refuse(name.empty() ? "with a number where a name must be" : joined("with ", name, ", which is neither declared nor known"));
    return *found;
  }

  Operand value(const Term& term, Type type, bool is_loose = false) {
    const u8 cell = cell_for(type);
    if (term.is_negated) return require(type == PRED), helper([](bool a) { return !a; }, {value({term.name, term.component, term.literal}, type)});
    if (term.name.empty()) return type == PRED ? names.predicate(term.literal.bits) : names.constant(bits_as(term.literal, type), cell);
    if (!names.find(term.name))
      if (const auto number = special_register(joined(term.name, term.component)); number && cell <= 8) return special(*number, cell);
    const Symbol& symbol = symbol_of(term.name);
    require(term.component.empty() && (symbol.kind == Symbol::REGISTER || cell <= 8));
    switch (symbol.kind) {
      case Symbol::REGISTER: return fitting(symbol.operand, type, is_loose);
      case Symbol::ADDRESS: return names.constant(symbol.value, cell);
      case Symbol::DYNAMIC_SHARED: return names.dynamic_shared(cell);
      case Symbol::IN_FRAME: return cell == 8 ? sum(names.routine->frame, symbol.value) : helper([](u64 a) { return u32(a); }, {sum(names.routine->frame, symbol.value)});
      default: refuse("with a label as a value");
    }
  }

  // ---- Handlers

  // The whole instruction, from a function of one lane's values whose signature says what the operands are.
  template <class Function> void compute(Function) {
    take_operands(std::begin(Lanewise<Function>::TYPES), std::end(Lanewise<Function>::TYPES));
    it.run = Lanewise<Function>::run;
  }

  // Computes a new register from some operands, before the instruction runs.
  template <class Function> Operand helper(Function, std::initializer_list<Operand> operands) {
    Instruction& made = before.emplace_back(Instruction{.run = Lanewise<Function>::run, .written = 1});
    made.operands = {names.new_register(cell_for(Lanewise<Function>::TYPES[0]))};
    made.operands.insert(made.operands.end(), operands);
    return made.operands[0];
  }

 private:
  // Operands that are there already stay.
  void take_operands(const Type* types, const Type* end) {
    for (const Type* type = types + it.operands.size(); type < end; type++) type == types ? result(*type) : source(*type);
  }

  const std::vector<Term>& several() {
    require(peek().form == Argument::VECTOR || (peek().form == Argument::PLAIN && !peek().offset));
    return take().terms;
  }

  static Operand fitting(Operand operand, Type type, bool is_loose) {
    if (operand.cell != cell_for(type) && !(is_loose && operand.cell == 8 && cell_for(type) == 4)) refuse("with a register of another size");
    return operand;
  }

  Operand sum(Operand operand, u64 offset) {
    require(operand.cell <= 8);
    const Operand added = names.constant(offset, operand.cell);
    return operand.cell == 4 ? helper([](u32 a, u32 b) { return a + b; }, {operand, added}) : helper([](u64 a, u64 b) { return a + b; }, {operand, added});
  }

  Operand special(u32 number, u8 cell) {
    return before.emplace_back(Instruction{.run = read_special_register, .operands = {names.new_register(cell)}, .written = 1, .mode = number}).operands[0];
  }
};

using Decode = void (*)(Decoder&);
using Family = std::vector<std::pair<Text, Decode>>;

}  // namespace emulator
