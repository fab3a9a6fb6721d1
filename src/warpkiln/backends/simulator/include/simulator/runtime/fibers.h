// Stacks, and the switch between them. swapcontext would make a system call each time.
#pragma once
#include <sys/mman.h>
#include <ucontext.h>

#include "state.h"

extern "C" {
// Saves the registers that a call must keep, stores the stack pointer in *from, and resumes `to`.
void __wk_switch(void** from, void* to);
// The same, but calls `function` on an empty stack.
void __wk_spawn(void** from, void* stack_top, void (*function)());
}

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .macro wk_save
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
  .endm
  .globl __wk_switch, __wk_spawn
  .hidden __wk_switch, __wk_spawn
  .p2align 4
__wk_switch:
  wk_save
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
__wk_spawn:
  wk_save
  xor %ebp, %ebp
  call *%rdx
  ud2
  .popsection
)");
static uintptr_t interrupted_at(const ucontext_t* context) { return context->uc_mcontext.gregs[REG_RIP]; }
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .macro wk_registers, op
    \op x19, x20, [sp, 0]
    \op x21, x22, [sp, 16]
    \op x23, x24, [sp, 32]
    \op x25, x26, [sp, 48]
    \op x27, x28, [sp, 64]
    \op x29, x30, [sp, 80]
    \op d8, d9, [sp, 96]
    \op d10, d11, [sp, 112]
    \op d12, d13, [sp, 128]
    \op d14, d15, [sp, 144]
  .endm
  .macro wk_save
    sub sp, sp, 160
    wk_registers stp
    mov x9, sp
    str x9, [x0]
    mov sp, x1
  .endm
  .globl __wk_switch, __wk_spawn
  .hidden __wk_switch, __wk_spawn
  .p2align 4
__wk_switch:
  wk_save
  wk_registers ldp
  add sp, sp, 160
  ret
__wk_spawn:
  wk_save
  mov x29, 0
  blr x2
  brk 0
  .popsection
)");
static uintptr_t interrupted_at(const ucontext_t* context) { return context->uc_mcontext.pc; }
#endif

// A GPU thread may have 512 KiB of local memory. Only the pages that are touched cost anything.
constexpr size_t kStackBytes = 640 << 10, kGuardBytes = 64 << 10;

static char* free_stacks[kMaxStacks];
static size_t free_stack_count, stacks_taken;

static char* take_stack() {
  if (free_stack_count) return free_stacks[--free_stack_count];
  Stacks& stacks = *launch->stacks;
  if (stacks_taken == stacks.count) {
    void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stacks.count == kMaxStacks || memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE))
      stop(report_of(Fault::kNoMemory, 0));
    stacks.bases[stacks.count] = static_cast<char*>(memory) + kGuardBytes;
    __atomic_store_n(&stacks.count, stacks.count + 1, __ATOMIC_RELEASE);  // A fork may copy them at any moment.
  }
  return stacks.bases[stacks_taken++];
}

static void release_stack(char* stack) { free_stacks[free_stack_count++] = stack; }

// If every stack began at the same offset in a page, they would all compete for the same few cache sets.
static char* top_of(char* stack, unsigned thread_id) { return stack + kStackBytes - thread_id % 64 * 320; }
