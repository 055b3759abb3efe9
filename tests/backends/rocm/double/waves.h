// Runs a grid. Where lanes work together, each thread is a fiber, and waves go in lockstep.
#include <ucontext.h>

#include "thread.h"

typedef struct {
  const Entry* entry;
  unsigned groups[3], size[3], wave_size;
  unsigned long arguments[32];
} Launch;

typedef struct {
  Thread thread;
  enum { READY, EXCHANGING, AT_BARRIER, ENDED } state;
  Slot shown;
  ucontext_t context;
  char stack[1 << 16];
} Fiber;

// Threadgroup variables are static, so one such kernel runs at a time.
static pthread_mutex_t fibers_lock = PTHREAD_MUTEX_INITIALIZER;
static Fiber fibers[1024];
static Slot slots[1024];
static ucontext_t scheduler;
static Launch* running;

static void barrier(Thread* thread) {
  ((Fiber*)thread)->state = AT_BARRIER;
  swapcontext(&((Fiber*)thread)->context, &scheduler);
}

static const Slot* exchange(Thread* thread, const void* value, unsigned size) {
  Fiber* fiber = (Fiber*)thread;
  memcpy(fiber->shown.bytes, value, size);
  fiber->state = EXCHANGING;
  swapcontext(&fiber->context, &scheduler);
  return slots + (fiber - fibers) - thread->lane;
}

static void live(int index) {
  running->entry->call(&fibers[index].thread, running->arguments);
  fibers[index].state = ENDED;
}

static int wake(unsigned threads, int state) {
  int woken = 0;
  for (unsigned index = 0; index < threads; index++)
    if (fibers[index].state == state) fibers[index].state = READY, woken = 1;
  return woken;
}

static void run_fibers(unsigned threads) {
  memset(slots, 0, sizeof slots);
  do {
    for (unsigned index = 0; index < threads; index++)
      if (fibers[index].state == READY) swapcontext(&scheduler, &fibers[index].context);
    for (unsigned index = 0; index < threads; index++) {
      slots[index] = fibers[index].shown;
      slots[index].active = fibers[index].state == EXCHANGING;
    }
  } while (wake(threads, EXCHANGING) || wake(threads, AT_BARRIER));
}

static void split(unsigned long index, const unsigned* sizes, unsigned* parts) {
  for (int axis = 0; axis < 3; index /= sizes[axis++]) parts[axis] = index % sizes[axis];
}

static void run(Launch* launch) {
  const unsigned threads = launch->size[0] * launch->size[1] * launch->size[2];
  const unsigned long groups = 1ul * launch->groups[0] * launch->groups[1] * launch->groups[2];
  const int uses_lanes = launch->entry->uses_lanes;
  if (uses_lanes) pthread_mutex_lock(&fibers_lock), running = launch;
  for (unsigned long group = 0; group < groups; group++) {
    for (unsigned index = 0; index < threads; index++) {
      Thread thread = {launch->groups, launch->size, .lane = index % launch->wave_size,
                       launch->wave_size, exchange, barrier};
      split(group, launch->groups, thread.group);
      split(index, launch->size, thread.item);
      if (!uses_lanes) {
        launch->entry->call(&thread, launch->arguments);
        continue;
      }
      Fiber* fiber = &fibers[index];
      fiber->thread = thread, fiber->state = READY;
      getcontext(&fiber->context);
      fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = sizeof fiber->stack};
      fiber->context.uc_link = &scheduler;
      makecontext(&fiber->context, (void (*)(void))live, 1, index);
    }
    if (uses_lanes) run_fibers(threads);
  }
  if (uses_lanes) pthread_mutex_unlock(&fibers_lock);
}
