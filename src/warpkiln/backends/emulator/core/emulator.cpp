// The emulator's interface, which native.py calls. It is one translation unit, so that handlers inline their checks.
//
// Answers that are more than a number are JSON. A text that is given out lasts until the next call on the same object.
#include "ptx/assembler.h"
#include "scheduler.h"
#include "traffic/answers.h"

namespace emulator {
namespace {

struct Image {
  std::unique_ptr<Module> module;
  std::map<std::string, std::unique_ptr<Program>, std::less<>> programs;
  std::string answer;

  // `work` gives an answer. What it throws becomes one too.
  template <class Work> const char* attempt(Work work) {
    try {
      answer = work();
    } catch (const Unreadable& it) {
      answer = joined("{\"problem\":", quoted(it.problem), ",\"line\":", it.line, "}");
    } catch (const std::bad_alloc&) {
      answer = "{\"problem\":\"the host has too little memory for it\",\"line\":0}";
    }
    return answer.c_str();
  }
};

struct Launch {
  const Module& module;
  const Program& program;
  Settings settings;
  std::unique_ptr<Scheduler> scheduler;
  std::string fault;

  // For each call, its line of the PTX, and then its source lines from the innermost outwards.
  std::string json_of(const Witness& it) const {
    const auto call = [&](u32 pc) { return joined("[", program.origins[pc].ptx_line, ",", lines_of(module, program, program.origins[pc].location), "]"); };
    return joined("[", quoted(it.label), ",", it.block, ",", it.thread, ",", listed(it.calls, call), "]");
  }

  void end_with(const Fault& it) {
    fault = joined("[", quoted(it.kind), ",", quoted(it.text), ",", quoted(it.check), ",", json_of(it.place), ",",
                   listed(it.others, [&](const Witness& other) { return json_of(other); }), "]");
  }
};

}  // namespace
}  // namespace emulator

using namespace emulator;
#define EXPORT extern "C" [[gnu::visibility("default")]]

EXPORT Image* wk_new_image() { return new (std::nothrow) Image; }
EXPORT void wk_free_image(Image* image) { delete image; }

// Answers with the address, the size and whether it is constant, for each variable.
EXPORT const char* wk_read(Image* image, const char* text, u64 size) {
  return image->attempt([&] {
    image->module = std::make_unique<Module>(Text(text, size));
    return joined("{\"variables\":", listed(image->module->variables, [](const auto& pair) {
      const Variable& it = pair.second;
      return joined("[", quoted(it.name), ",", u64(it.memory.data()), ",", it.size, ",", int(it.space == Space::CONSTANT), "]");
    }), "}");
  });
}

EXPORT const char* wk_decode(Image* image, const char* symbol) {
  return image->attempt([&] {
    Module& module = *image->module;
    const auto found = module.function_numbers.find(symbol);
    if (found == module.function_numbers.end() || !module.functions[found->second].is_kernel || !module.functions[found->second].body)
      throw Unreadable{joined("it has no kernel ", symbol), 0};
    if (!image->programs.contains(symbol)) {
      auto made = std::make_unique<Program>();
      Assembler(module, *made, found->second);
      image->programs[symbol] = std::move(made);
    }
    const Program& it = *image->programs[symbol];
    return joined("{\"program\":", u64(&it), ",\"static_shared_bytes\":", it.static_shared_bytes, ",\"stack_bytes\":", it.routines[it.kernel_number].frame_bytes,
                  ",\"max_block\":", json_of(it.kernel->max_block), ",\"block\":", json_of(it.kernel->block), ",\"cluster\":", json_of(it.kernel->cluster), "}");
  });
}

EXPORT const char* wk_outline(Image* image, const Program* program) {
  return image->attempt([&] { return traffic::outline(*image->module, *program); });
}

EXPORT u64 wk_excess_wavefronts(const traffic::Access* access, traffic::Kind kind, traffic::Form form) {
  const traffic::Cost cost = traffic::wavefronts(*access, kind, form);
  return cost.counted - cost.ideal;
}

EXPORT u64 wk_seal(const TensorMap* map) { return map->due_seal(); }

// What `settings` points to must last until wk_end. A program serves one launch at a time.
EXPORT Launch* wk_begin(const Image* image, const Program* program, const Settings* settings) {
  return new (std::nothrow) Launch{*image->module, *program, *settings, nullptr, ""};
}

// Runs for a moment. Gives null if there is more to do, and else the fault, which is empty if there was none.
EXPORT const char* wk_advance(Launch* launch) {
  const auto beyond = [&](std::string text) { launch->end_with({"unsupported", std::move(text), {}, {}, ""}); };
  // A library in the process may have made the processor flush subnormals.
  fenv_t outer;
  fegetenv(&outer), fesetenv(FE_DFL_ENV);
  bool has_ended = true;
  try {
    if (!launch->scheduler) launch->scheduler = std::make_unique<Scheduler>(launch->module, launch->program, launch->settings);
    has_ended = launch->scheduler->advance(1 << 14);
  } catch (const Fault& it) {
    launch->end_with(it);
  } catch (const TooMuchShadow&) {
    beyond(joined("the kernel touches so much memory that looking for races needs more than the limit of ", launch->settings.max_shadow_bytes >> 20,
                  " MiB; give it smaller arrays, or pass checks={'race': False} to wk.emulate()"));
  } catch (const std::bad_alloc&) {
    beyond("the host has no memory left for the emulated threads");
  }
  fesetenv(&outer);
  return has_ended ? launch->fault.c_str() : nullptr;
}

// What the kernel printed, with its size and the number of further bytes that were dropped.
EXPORT const char* wk_output(const Launch* launch, u64* size, u64* lost) {
  if (!launch->scheduler) return *size = *lost = 0, "";
  const Machine& machine = launch->scheduler->machine;
  *size = machine.output.size(), *lost = machine.lost_output;
  return machine.output.data();
}

// For a launch that was profiled, and has ended with no fault.
EXPORT const char* wk_counts(Image* image, const Launch* launch) {
  return image->attempt([&] { return traffic::json_of(*launch->scheduler->counter); });
}

EXPORT void wk_end(Launch* launch) { delete launch; }
