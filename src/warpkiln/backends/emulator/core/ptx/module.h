// Reads a module's outline: its variables, which it allocates, and its functions, whose bodies decoder.h reads.
#pragma once
#include "types.h"

namespace emulator {

struct Declaration {
  Text name;
  Space space = Space::GENERIC;
  Type type;
  u64 alignment = 0, size = 0;
  u64 range = 0;         // For registers such as %r<9>.
  bool is_open = false;  // An array with no extent.
};

struct Variable : Declaration {
  Memory memory;  // Unless it is shared.
};

struct Function {
  Text name;
  bool is_kernel = false;
  std::vector<Declaration> results, parameters;
  const Token* body = nullptr;                      // Its opening brace. Null if it is only declared.
  Dim3 max_block = {}, block = {}, cluster = {};  // Zeros where it states none.
};

// Reads the words that come before a name, and then any number of names.
class DeclarationReader {
  Cursor& cursor;
  Declaration common;

 public:
  static std::optional<Space> space_named(Text word) {
    static const std::map<Text, Space> SPACES = {{".global", Space::GLOBAL}, {".const", Space::CONSTANT}, {".param", Space::PARAMETER},
                                                 {".shared", Space::SHARED}, {".local", Space::LOCAL},    {".reg", Space::REGISTER}};
    const auto found = SPACES.find(word);
    return found == SPACES.end() ? std::nullopt : std::optional(found->second);
  }

  explicit DeclarationReader(Cursor& at) : cursor(at) {
    const auto space = space_named(cursor.take().text);
    if (!space) cursor.fail("expected a state space");
    common.space = *space;
    u64 lanes = 1;
    for (bool is_pointer = false; cursor.peek().kind == Token::DOTTED;) {
      const Text word = cursor.take().text;
      if (word == ".align") {
        const u64 alignment = cursor.integer(1 << 16);
        if (!std::has_single_bit(alignment)) cursor.fail("an alignment must be a power of two");
        if (!is_pointer) common.alignment = alignment;  // After .ptr it is that of what is pointed to.
      } else if (word == ".attribute") {
        cursor.skip_past(")");
      } else if ((word == ".v2" || word == ".v4") && common.space != Space::REGISTER) {
        lanes = word[2] - '0';
      } else if (word == ".texref" || word == ".surfref" || word == ".samplerref") {
        common.type = B64;
      } else if (type_named(word.substr(1)).kind) {
        common.type = type_named(word.substr(1));
      } else if (!(is_pointer |= word == ".ptr")) {
        cursor.fail(joined(word, " is not supported in a declaration"));
      }
    }
    if (!common.type.kind) cursor.fail("a declaration has no type");
    common.size = common.type.bytes() * lanes;
    common.alignment = std::max(common.alignment, common.size);
  }

  Declaration next() {
    Declaration it = common;
    it.name = cursor.name();
    if (cursor.skip("<")) it.range = cursor.integer(1 << 24), cursor.expect(">");
    for (; cursor.skip("["); cursor.expect("]")) {
      if (cursor.is("]")) it.is_open = true;
      else it.size *= cursor.integer(MAX_BYTES / std::max<u64>(it.size, 1));
    }
    return it;
  }

  static constexpr u64 MAX_BYTES = u64(1) << 36;
};

class Module {
  std::string text;
  std::vector<Token> tokens;

 public:
  std::deque<Function> functions;
  std::map<Text, u32> function_numbers;
  std::map<Text, Variable> variables;
  std::map<u64, Text> files;

  explicit Module(Text source) : text(source), tokens(tokens_of(text)) {
    for (Cursor cursor(tokens.data()); cursor.peek().kind != Token::END;) read_statement(cursor);
  }
  Module(const Module&) = delete;

  static u64 address_of_function(u32 number) { return FUNCTION_WINDOW + 16 * u64(number); }

  // Reads the names after `reader`'s words, up to the semicolon. A function's own variables come here too.
  Variable& add_variable(Cursor& cursor, const Declaration& declared, Variable& it) {
    static_cast<Declaration&>(it) = declared;
    if (declared.space == Space::SHARED) return it;
    if (declared.space != Space::GLOBAL && declared.space != Space::CONSTANT) cursor.fail("a module's variable must be global, constant or shared");
    std::string bytes;
    if (cursor.skip("=")) read_values(cursor, declared.type, bytes, 0);
    if (it.is_open) it.size = std::max<u64>(bytes.size(), it.size);
    if (bytes.size() > it.size) cursor.fail(joined(it.name, " has too many values"));
    it.memory = Memory(it.size + GAP, std::max<u64>(it.alignment, 256));
    memcpy(it.memory.data(), bytes.data(), bytes.size());
    return it;
  }

 private:
  static constexpr u64 GAP = 1024;  // So that an overrun does not land in the next variable.

  void read_statement(Cursor& cursor) {
    while (cursor.skip(".visible") || cursor.skip(".extern") || cursor.skip(".weak") || cursor.skip(".common")) {}
    if (cursor.is(".version") || cursor.is(".target")) {
      cursor.skip_line();
    } else if (cursor.skip(".address_size")) {
      if (cursor.integer(64) != 64) cursor.fail("addresses must have 64 bits");
    } else if (cursor.skip(".file")) {
      const u64 number = cursor.integer(~u32(0));
      if (cursor.peek().kind != Token::STRING) cursor.fail("expected a file's name");
      files[number] = cursor.peek().text.substr(1, cursor.peek().text.size() - 2);
      cursor.skip_line();
    } else if (cursor.skip(".section")) {
      while (!cursor.is("{")) cursor.take();
      cursor.skip_braces();
    } else if (cursor.skip(".pragma") || cursor.is(";")) {
      cursor.skip_past(";");
    } else if (cursor.skip(".alias")) {
      const Text alias = cursor.name();
      cursor.expect(",");
      const u32 original = function_number(cursor.name());
      functions[function_number(alias)] = functions[original];
    } else if (cursor.is(".entry") || cursor.is(".func")) {
      read_function(cursor);
    } else if (DeclarationReader::space_named(cursor.peek().text)) {
      DeclarationReader reader(cursor);
      do {
        const Declaration declared = reader.next();
        add_variable(cursor, declared, variables[declared.name]);
      } while (cursor.skip(","));
      cursor.expect(";");
    } else {
      cursor.fail(joined("a statement cannot start with ", cursor.peek().text));
    }
  }

  u32 function_number(Text name) {
    const auto [found, is_new] = function_numbers.try_emplace(name, functions.size());
    if (is_new) functions.push_back({.name = name});
    return found->second;
  }

  static std::vector<Declaration> read_parameters(Cursor& cursor) {
    std::vector<Declaration> all;
    if (!cursor.skip("(")) return all;
    for (; !cursor.skip(")"); cursor.skip(",")) all.push_back(DeclarationReader(cursor).next());
    return all;
  }

  void read_function(Cursor& cursor) {
    Function it = {.is_kernel = cursor.take().text == ".entry"};
    if (cursor.skip(".attribute")) cursor.skip_past(")");
    it.results = read_parameters(cursor);
    it.name = cursor.name();
    it.parameters = read_parameters(cursor);
    while (!cursor.is("{") && !cursor.is(";")) {
      const Text word = cursor.take().text;
      if (word == ".pragma") cursor.skip_past(";");
      Dim3* const size = word == ".maxntid" ? &it.max_block : word == ".reqntid" ? &it.block : word == ".reqnctapercluster" ? &it.cluster : nullptr;
      if (!size) continue;
      *size = {1, 1, 1};
      for (int axis = 0; axis == 0 || (axis < 3 && cursor.skip(",")); axis++) (*size)[axis] = cursor.integer(1 << 16);
    }
    Function& known = functions[function_number(it.name)];
    if (!cursor.skip(";")) it.body = &cursor.peek(), cursor.skip_braces();
    if (!known.body) known = it;
  }

  void read_values(Cursor& cursor, Type type, std::string& bytes, int depth) {
    if (depth > 32 || type.bytes() > 8) cursor.fail("these values are not supported");
    if (cursor.skip("{")) {
      for (; !cursor.skip("}"); cursor.skip(",")) read_values(cursor, type, bytes, depth + 1);
      return;
    }
    u64 value;
    if (cursor.peek().kind == Token::NUMBER && cursor.after_next().text == "(") {  // One byte of an address.
      const u64 mask = cursor.integer(~u64(0));
      cursor.expect("(");
      value = (read_address(cursor) & mask) >> (std::countr_zero(mask) & 63);
      cursor.expect(")");
    } else {
      value = cursor.peek().kind == Token::NAME ? read_address(cursor) : bits_as(cursor.literal(), type);
    }
    bytes.append(reinterpret_cast<const char*>(&value), type.bytes());
  }

  u64 read_address(Cursor& cursor) {
    if (cursor.peek().kind != Token::NAME) return cursor.literal().bits;
    const bool is_generic = cursor.skip("generic");
    if (is_generic) cursor.expect("(");
    const Text name = cursor.name();
    if (is_generic) cursor.expect(")");
    const u64 offset = cursor.skip("+") ? cursor.literal().bits : 0;
    if (function_numbers.contains(name)) return address_of_function(function_numbers[name]);
    if (!variables.contains(name) || !variables[name].memory.data()) cursor.fail(joined(name, " has no address here"));
    return u64(variables[name].memory.data()) + offset;
  }
};

}  // namespace emulator
