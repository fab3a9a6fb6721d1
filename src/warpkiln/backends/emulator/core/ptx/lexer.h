// Cuts PTX into tokens. Each of an instruction's modifiers is a token of its own, with its dot.
#pragma once
#include "../basics.h"

namespace emulator {

// Text that is no PTX, or none that the emulator knows.
struct Unreadable {
  std::string problem;
  u32 line;
};

struct Token {
  enum Kind : u8 { END, NAME, DOTTED, NUMBER, STRING, SIGN } kind;
  u32 line;
  Text text;
};

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_in_name(char c) { return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$'; }

inline size_t end_of_word(Text text, size_t at, Token::Kind kind) {
  const size_t start = at++;
  const bool is_decimal = kind == Token::NUMBER && !(text[start] == '0' && at < text.size() && Text("xXfFdD").find(text[at]) != Text::npos);
  for (; at < text.size(); at++) {
    const bool is_exponents_sign = is_decimal && (text[at] == '-' || text[at] == '+') && (text[at - 1] | 32) == 'e';
    if (kind == Token::DOTTED && text.substr(at, 2) == "::") at++;
    else if (!is_in_name(text[at]) && !is_exponents_sign && !(is_decimal && text[at] == '.')) break;
  }
  return at;
}

inline std::vector<Token> tokens_of(Text text) {
  std::vector<Token> tokens;
  u32 line = 1;
  for (size_t at = 0, end; at < text.size(); at = end) {
    const char c = text[at];
    const Text two = text.substr(at, 2);
    Token::Kind kind = Token::END;
    if (two == "//" || c == '#') {
      end = std::min(text.find('\n', at), text.size());
    } else if (two == "/*") {
      end = std::min(text.find("*/", at + 2), text.size() - 2) + 2;
    } else if (c == '"') {
      for (end = at + 1; end < text.size() && text[end] != '"'; end++) end += text[end] == '\\';
      if (end++ >= text.size()) throw Unreadable{"a string does not end", line};
      kind = Token::STRING;
    } else if (is_in_name(c) || ((c == '%' || c == '.') && two.size() == 2 && is_in_name(two[1]))) {
      kind = is_digit(c) ? Token::NUMBER : c == '.' ? Token::DOTTED : Token::NAME;
      end = end_of_word(text, at, kind);
    } else {
      end = at + (two == "<<" || two == ">>" ? 2 : 1);
      if (u8(c) > ' ') kind = Token::SIGN;
    }
    if (kind) tokens.push_back({kind, line, text.substr(at, end - at)});
    else line += std::count(text.begin() + at, text.begin() + end, '\n');
  }
  tokens.push_back({Token::END, line, "the end"});
  return tokens;
}

// A number as it was written. PTX gives floats as their bits, or in decimal as doubles.
struct Literal {
  enum Kind : u8 { INTEGER, SINGLE, DOUBLE } kind = INTEGER;
  u64 bits = 0;
};

class Cursor {
  const Token* next;

 public:
  explicit Cursor(const Token* first) : next(first) {}

  const Token& peek() const { return *next; }
  const Token& after_next() const { return next[next->kind != Token::END]; }
  bool is(Text text) const { return next->text == text; }
  [[noreturn]] void fail(const std::string& problem) const { throw Unreadable{problem, next->line}; }

  const Token& take() {
    if (next->kind == Token::END) fail("the text ends too early");
    return *next++;
  }
  bool skip(Text text) { return is(text) && next++; }
  void expect(Text text) {
    if (!skip(text)) fail(joined("expected ", text, ", got ", next->text));
  }
  Text name() {
    if (next->kind != Token::NAME) fail(joined("expected a name, got ", next->text));
    return take().text;
  }

  void skip_line() {
    for (const u32 line = take().line; next->kind != Token::END && next->line == line;) next++;
  }
  void skip_past(Text text) {
    while (take().text != text) {}
  }
  // From an opening brace to past its partner.
  void skip_braces() {
    expect("{");
    for (int depth = 1; depth;) depth += is("{") - is("}"), take();
  }

  // A number, or an expression of integers.
  Literal literal(int precedence = 0, int depth = 0) {
    static constexpr Text LEVELS[][3] = {{"|"}, {"^"}, {"&"}, {"<<", ">>"}, {"+", "-"}, {"*", "/"}};
    if (precedence == int(std::size(LEVELS))) return primary(depth);
    Literal left = literal(precedence + 1, depth);
    while (next->kind == Token::SIGN && std::ranges::count(LEVELS[precedence], next->text)) {
      const char sign = take().text[0];
      const Literal right = literal(precedence + 1, depth);
      if (left.kind || right.kind || (sign == '/' && i64(right.bits) <= 0)) fail("this constant expression is not supported");
      const u64 a = left.bits, b = right.bits;
      left.bits = sign == '|' ? a | b : sign == '^' ? a ^ b : sign == '&' ? a & b : sign == '<' ? a << (b & 63) : sign == '>' ? i64(a) >> (b & 63)
                : sign == '+' ? a + b : sign == '-' ? a - b : sign == '*' ? a * b : i64(a) / i64(b);
    }
    return left;
  }

  u64 integer(u64 limit) {
    const Literal it = primary(0);
    if (it.kind || it.bits > limit) fail(joined("expected an integer up to ", limit));
    return it.bits;
  }

 private:
  Literal primary(int depth) {
    if (depth > 64) fail("an expression is nested too deeply");
    if (skip("(")) {
      const Literal inner = literal(0, depth + 1);
      expect(")");
      return inner;
    }
    if (is("-") || is("~") || is("+")) {
      const char sign = take().text[0];
      Literal it = primary(depth + 1);
      if (sign == '~') it.bits = ~it.bits;
      if (sign == '-') it.bits = it.kind ? it.bits ^ u64(1) << (it.kind == Literal::SINGLE ? 31 : 63) : -it.bits;
      return it;
    }
    if (skip("WARP_SZ")) return {Literal::INTEGER, WARP};
    if (next->kind != Token::NUMBER) fail(joined("expected a number, got ", next->text));
    std::string digits(next->text);
    if (digits.back() == 'U') digits.pop_back();
    const char mark = digits.size() > 2 && digits[0] == '0' ? digits[1] | 32 : 0;
    char* end;
    Literal it = {mark == 'f' ? Literal::SINGLE : mark == 'd' ? Literal::DOUBLE : Literal::INTEGER};
    if (it.kind || mark == 'x' || mark == 'b') it.bits = strtoull(digits.c_str() + 2, &end, mark == 'b' ? 2 : 16);
    else if (digits.find_first_of(".eE") == digits.npos) it.bits = strtoull(digits.c_str(), &end, 0);
    else it = {Literal::DOUBLE, std::bit_cast<u64>(strtod(digits.c_str(), &end))};
    if (*end) fail(joined(next->text, " is no number"));
    next++;
    return it;
  }
};

}  // namespace emulator
