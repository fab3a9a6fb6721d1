// The simulator's runtime, which is linked into each compiled module: starts a launch, watches it, and ends it.
//
// A launch has a host thread of its own, so that Python's stays free for Ctrl-C, and so that a crash unwinds none of
// Python's frames. The caller runs one launch at a time in a process.
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "collectives.h"
#include "hooks.h"
#include "libc.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], __etext[];  // From the linker.

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
constexpr int kWatchdogSignal = SIGILL;
constexpr double kSecondsWithoutAStep = 0.25;

static struct sigaction previous_actions[NSIG];
static pthread_t worker;
static bool is_running;

static void pass_on(int number, siginfo_t* information, void* context) {
  const struct sigaction& previous = previous_actions[number];
  if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, information, context);
  } else if (previous.sa_handler == SIG_DFL) {
    sigaction(number, &previous, nullptr);
    raise(number);
  } else if (previous.sa_handler != SIG_IGN) {
    previous.sa_handler(number);
  }
}

static void on_signal(int number, siginfo_t* information, void* context) {
  if (!pthread_equal(pthread_self(), worker)) return pass_on(number, information, context);
  const uintptr_t at = interrupted_at(static_cast<ucontext_t*>(context));
  const bool is_in_library = at >= uintptr_t(__ehdr_start) && at < uintptr_t(__etext);
  if (number == kWatchdogSignal && information->si_code == SI_TKILL) {
    if (!is_in_library || !is_running) return;
    Report report = report_of(Fault::kEndless, at + 1);
    report.other.code = last_step;
    stop(report);
  }
  if (!is_running) return pass_on(number, information, context);
  const uintptr_t address = reinterpret_cast<uintptr_t>(information->si_addr);
  const bool is_overflow = number == SIGSEGV && stack_base - address <= kGuardBytes;
  Report report = report_of(is_overflow ? Fault::kStackOverflow : Fault::kSignal, at + 1, address, number);
  report.other.code = last_step;
  stop(report);
}

static void leave_launch() {
  is_running = false;
  checks = 0, stack_base = 0, stack_size = SIZE_MAX, countdown = INT64_MAX;
  block = nullptr, thread = nullptr;
}

static void* work(void*) {
  static char signal_stack[256 << 10];
  stack_t alternate = {signal_stack, 0, sizeof signal_stack};
  sigaltstack(&alternate, nullptr);
  fesetenv(FE_DFL_ENV);  // Some libraries leave their process flushing subnormal numbers to zero.
  if (!sigsetjmp(finished, 1)) {
    is_running = true;
    checks = launch->checks;
    map_shared_memory();
    run_grid();
  }
  leave_launch();
  free_slots();
  free(shared_bytes);
  shared_bytes = nullptr;
  Report& report = launch->report;
  report.shared_base = reinterpret_cast<uintptr_t>(shared_base);
  report.output = output, report.output_size = output_size, report.output_lost = output_lost;
  return nullptr;
}

static void restore_signals() {
  for (int number : kSignals) sigaction(number, &previous_actions[number], nullptr);
}

static uint64_t watched_steps;
static double watched_since;

// The compiler counts no step in a loop with nothing in it, which is what it makes of polling a plain variable.
static void watch_for_endless_loop() {
  clockid_t clock;
  timespec used;
  if (pthread_getcpuclockid(worker, &clock) || clock_gettime(clock, &used)) return;
  const double seconds = used.tv_sec + 1e-9 * used.tv_nsec;
  const uint64_t steps =
      __atomic_load_n(&steps_at_zero, __ATOMIC_RELAXED) - __atomic_load_n(&countdown, __ATOMIC_RELAXED);
  if (steps != watched_steps) watched_steps = steps, watched_since = seconds;
  else if (seconds - watched_since > kSecondsWithoutAStep) pthread_kill(worker, kWatchdogSignal);
}

static bool is_started;

EXPORT const void* warpkiln_base() { return __ehdr_start; }

// Gives 0, or the error number if no thread could be started.
EXPORT int warpkiln_start(Launch* described) {
  launch = described;
  free(output);
  output = nullptr, output_size = output_lost = 0;
  interrupted = false, watched_steps = UINT64_MAX;

  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (int number : kSignals) {
    sigaction(number, nullptr, &previous_actions[number]);  // First, in case a fork comes between the two.
    sigaction(number, &action, nullptr);
    sigdelset(&blocked, number);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const int error = pthread_create(&worker, nullptr, work, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error) restore_signals();
  is_started = !error;
  return error;
}

// Waits a moment, and tells whether the launch has ended.
EXPORT int warpkiln_wait() {
  if (!is_started) return true;
  timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += 50'000'000;
  deadline.tv_sec += deadline.tv_nsec / 1'000'000'000, deadline.tv_nsec %= 1'000'000'000;
  if (pthread_timedjoin_np(worker, nullptr, &deadline) == ETIMEDOUT) {
    watch_for_endless_loop();
    return false;
  }
  restore_signals();
  is_started = false;
  return true;
}

// For the child of a fork, which has the launch's state but not its thread. The fork may have come at any step, such
// as between a free and the next line, so the launch's memory is left alone.
EXPORT void warpkiln_abandon() {
  for (int number : kSignals) {
    struct sigaction now;
    sigaction(number, nullptr, &now);
    if (now.sa_sigaction == on_signal) sigaction(number, &previous_actions[number], nullptr);
  }
  leave_launch();
  is_started = false;
  slots = nullptr, shared_bytes = nullptr, output = nullptr;
}

// Returns only when no thread is left to touch the caller's memory.
EXPORT void warpkiln_stop() {
  __atomic_store_n(&interrupted, true, __ATOMIC_RELAXED);
  while (!warpkiln_wait()) {}
}
