// Reads, decodes and runs mutations of PTX files, for the sanitizers to watch: fuzz SEED ROUNDS FILE...
// It prints how many were refused, ended with a fault, and ran to their end. It is linked to the emulator's library.
#include <fstream>
#include <random>
#include <sstream>

#include "machine.h"

using namespace emulator;

extern "C" {
struct Image;
struct Launch;
Image* wk_new_image();
void wk_free_image(Image*);
const char* wk_read(Image*, const char* text, u64 size);
const char* wk_decode(Image*, const char* symbol);
Launch* wk_begin(const Image*, const Program*, const Settings*);
const char* wk_advance(Launch*);
void wk_end(Launch*);
}

namespace {

using Words = std::vector<std::string>;
std::mt19937_64 chance;

// Names, modifiers, numbers and single other characters, which joined give the text again.
Words split(const std::string& text) {
  Words words;
  const auto is_letter = [](char c) { return isalnum(u8(c)) || c == '_' || c == '$' || c == '%'; };
  for (const char c : text) {
    if (!words.empty() && is_letter(c) && (is_letter(words.back()[0]) || words.back()[0] == '.')) words.back() += c;
    else words.emplace_back(1, c);
  }
  return words;
}

void mutate(Words& words, const Words& others) {
  static const Words EDGES = {"0", "1", "-1", "3", "255", "65536", "2147483648", "4294967295", "9223372036854775808", "18446744073709551615", "_",
                              "{", "}", "[", "]", "(", ")", ",", ";", "|", "!", "\"", "/*", ".b8", ".b128", ".pred", ".f64", ".v4", ".v8", "%tid.z", {'\0'}, "\xff"};
  size_t at = chance() % words.size();
  while (at && isspace(u8(words[at][0]))) at--;
  const int kind = chance() % 16;
  if (kind == 0) return words.resize(at + 1);
  if (kind == 1) return void(words[at] = " ");
  if (kind == 2) return void(words[at] += others[chance() % others.size()]);
  if (kind < 6) return void(words[at] = EDGES[chance() % EDGES.size()]);
  // Something of the same sort most often still parses, and so reaches the decoder.
  const Words& pool = words[at][0] == '%' ? words : isdigit(u8(words[at][0])) ? EDGES : others;
  for (int tries = 0; tries < 200; tries++) {
    const std::string& it = pool[chance() % pool.size()];
    if (it[0] == words[at][0] || (isalpha(u8(it[0])) && isalpha(u8(words[at][0]))) || (isdigit(u8(it[0])) && isdigit(u8(words[at][0])))) return void(words[at] = it);
  }
}

enum Outcome { REFUSED, FAULT, ENDED };

// Every parameter starts with the address of one array.
Outcome run(const Image* image, const Program& program) {
  Memory array(1 << 14, 1024);
  memset(array.data(), 0, 1 << 14);
  const Region region = {u64(array.data()), 1 << 14, true, "the array"};
  const std::vector<u64> argument(4096, region.address);
  std::vector<const u8*> arguments(program.kernel->parameters.size(), reinterpret_cast<const u8*>(argument.data()));
  std::vector<u64> sizes;
  for (const auto& it : program.kernel->parameters) sizes.push_back(std::min<u64>(it.size, 8 * argument.size()));
  const Settings settings = {{2, 1, 1}, {chance() % 2 ? 128u : 1u, 1, 1}, {1 + chance() % 2, 1, 1}, true, 2048, false, 4, 8, chance() % 128 | BOUNDS, chance() % 2, 1, 20000,
                             1 << 26, arguments.data(), sizes.data(), sizes.size(), &region, 1};
  Launch* const launch = wk_begin(image, &program, &settings);
  const char* fault;
  while (!(fault = wk_advance(launch))) {}
  const Outcome outcome = *fault ? FAULT : ENDED;
  wk_end(launch);
  return outcome;
}

// Runs each kernel that can be decoded.
Outcome attempt(const std::string& text) {
  const std::unique_ptr<Image, void (*)(Image*)> image(wk_new_image(), wk_free_image);
  if (Text(wk_read(image.get(), text.data(), text.size())).starts_with("{\"problem\"")) return REFUSED;
  Outcome outcome = REFUSED;
  std::string keyword;
  for (const std::string& word : split(text)) {
    if (isspace(u8(word[0]))) continue;
    unsigned long long program;
    if (std::exchange(keyword, word) == ".entry" && sscanf(wk_decode(image.get(), word.c_str()), "{\"program\":%llu", &program) == 1)
      outcome = run(image.get(), *reinterpret_cast<const Program*>(program));
  }
  return outcome;
}

}  // namespace

int main(int count, char** arguments) {
  chance.seed(std::stoull(arguments[1]));
  std::vector<Words> files;
  for (int i = 3; i < count; i++) files.push_back(split((std::stringstream() << std::ifstream(arguments[i]).rdbuf()).str()));
  int outcomes[3] = {};
  for (int round = std::stoi(arguments[2]); round--;) {
    Words words = files[chance() % files.size()];
    for (int left = 1 + chance() % 2; left--;) mutate(words, files[chance() % files.size()]);
    std::string text;
    for (const std::string& word : words) text += word;
    std::ofstream("last.ptx") << text;
    outcomes[attempt(text)]++;
  }
  printf("%d %d %d\n", outcomes[REFUSED], outcomes[FAULT], outcomes[ENDED]);
}
