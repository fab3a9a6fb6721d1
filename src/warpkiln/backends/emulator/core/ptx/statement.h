// One instruction as it is written.
#pragma once
#include "lexer.h"

namespace emulator {

// A name or a number.
struct Term {
  Text name, component;
  Literal literal;
  bool is_negated = false;
};

struct Argument {
  enum Form { PLAIN, PAIR, VECTOR, ADDRESS, LIST } form = PLAIN;  // a, a|b, {a, b}, [a + 4, {x, y}] and (a, b).
  std::vector<Term> terms;
  i64 offset = 0;
};

struct Statement {
  std::optional<Term> guard;
  Text opcode;
  std::vector<Text> modifiers;  // Without their dots.
  std::vector<Argument> arguments;
  u32 line = 0;

  explicit Statement(Cursor& cursor) : line(cursor.peek().line) {
    if (cursor.skip("@")) guard = read_term(cursor, false);
    opcode = cursor.name();
    while (cursor.peek().kind == Token::DOTTED) modifiers.push_back(cursor.take().text.substr(1));
    if (cursor.skip(";")) return;
    do arguments.push_back(read_argument(cursor));
    while (cursor.skip(","));
    cursor.expect(";");
  }

  std::string spelling() const {
    std::string text(opcode);
    for (Text it : modifiers) text += joined(".", it);
    return text;
  }

 private:
  static Term read_term(Cursor& cursor, bool may_have_component = true) {
    Term it = {.is_negated = cursor.skip("!")};
    if (cursor.peek().kind != Token::NAME || cursor.is("WARP_SZ")) {
      it.literal = cursor.literal();
      return it;
    }
    it.name = cursor.name();
    if (may_have_component && cursor.peek().kind == Token::DOTTED) it.component = cursor.take().text;
    return it;
  }

  static void read_terms(Cursor& cursor, Text closing, std::vector<Term>& terms) {
    for (; !cursor.skip(closing); cursor.skip(",")) terms.push_back(read_term(cursor));
  }

  Argument read_argument(Cursor& cursor) const {
    Argument it;
    if (cursor.skip("{")) {
      it.form = Argument::VECTOR;
      read_terms(cursor, "}", it.terms);
    } else if (opcode == "call" && cursor.skip("(")) {
      it.form = Argument::LIST;
      read_terms(cursor, ")", it.terms);
    } else {
      const bool is_address = cursor.skip("[");
      it.terms.push_back(read_term(cursor));
      if (cursor.is("+") || cursor.is("-")) it.offset = cursor.literal().bits;
      if (is_address) {
        it.form = Argument::ADDRESS;
        while (cursor.skip(",")) {
          if (cursor.skip("{")) read_terms(cursor, "}", it.terms);
          else it.terms.push_back(read_term(cursor));
        }
        cursor.expect("]");
      } else if (cursor.skip("|")) {
        it.form = Argument::PAIR;
        it.terms.push_back(read_term(cursor));
      }
    }
    if (it.form == Argument::VECTOR && cursor.skip("|")) read_term(cursor);  // Only textures have this.
    return it;
  }
};

}  // namespace emulator
