// A GPU's built-ins on the CPU, for bodies whose live lanes never disagree about a simd call.
// Each thread of a block is a ucontext, and WAVE of them exchange values in lockstep.

extern "C" {
int getcontext(void*);
void makecontext(void*, void (*)(), int, ...);
int swapcontext(void*, const void*);
}

// The start of glibc's ucontext_t, and room for the rest.
struct alignas(64) Context {
  unsigned long flags;
  Context* link;
  void* stack;
  int stack_flags;
  unsigned long stack_size;
  char rest[5000];
};
struct Size { unsigned x, y, z; };
struct Pointer {
  void* address;
  template <class T> operator T*() const { return static_cast<T*>(address); }
};
enum State { ready, exchanging, at_barrier, done };
struct Thread {
  Context context;
  State state;
  unsigned offered, published;
  unsigned long active;
  char stack[1 << 16];
};

static Size grid, blockDim, blockIdx, threadIdx;
static void** buffers;
static Thread threads[128];
static Context scheduler;
static unsigned current;

static void pause(State state) {
  threads[current].state = state;
  swapcontext(&threads[current].context, &scheduler);
}
static unsigned long ballot() { return pause(exchanging), threads[current].active; }
static unsigned shuffle(unsigned word, unsigned source) {
  threads[current].offered = word;
  pause(exchanging);
  const bool is_active = threads[current].active >> source & 1;
  return is_active ? threads[current / WAVE * WAVE + source].published : 0xBAD;
}

void run_thread();
static void thread_main() { run_thread(), pause(done); }

static void run_block(unsigned count) {
  for (unsigned i = 0; i < count; ++i) {
    getcontext(&threads[i].context);
    threads[i].context.stack = threads[i].stack;
    threads[i].context.stack_size = sizeof(Thread::stack);
    makecontext(&threads[i].context, thread_main, 0);
    threads[i].state = ready;
  }
  for (;;) {
    unsigned long active[128 / WAVE] = {};
    unsigned in_state[4] = {};
    for (current = 0; current < count; ++current) {
      threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y,
                   current / blockDim.x / blockDim.y};
      if (threads[current].state == ready) swapcontext(&scheduler, &threads[current].context);
      active[current / WAVE] |=
          (unsigned long)(threads[current].state == exchanging) << current % WAVE;
      ++in_state[threads[current].state];
    }
    if (in_state[done] == count) return;
    for (unsigned i = 0; i < count; ++i) {
      threads[i].published = threads[i].offered;
      threads[i].active = active[i / WAVE];
      if (threads[i].state == (in_state[exchanging] ? exchanging : at_barrier))
        threads[i].state = ready;
    }
  }
}

extern "C" __attribute__((visibility("default"))) void launch(void** given, const Size* sizes) {
  buffers = given, grid = sizes[0], blockDim = sizes[2];
  for (blockIdx.z = 0; blockIdx.z < sizes[1].z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < sizes[1].y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < sizes[1].x; ++blockIdx.x)
        run_block(blockDim.x * blockDim.y * blockDim.z);
}

// CUDA.
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes)
static unsigned __activemask() { return ballot(); }
static unsigned __ballot_sync(unsigned, bool) { return ballot(); }
static unsigned __shfl_sync(unsigned, unsigned word, unsigned source) {
  return shuffle(word, source);
}
static void __syncwarp(unsigned) { ballot(); }
static void __syncthreads() { pause(at_barrier); }
// Declared only: these tests use none of them.
using Unary = float(float);
using Binary = float(float, float);
Unary acosf, acoshf, asinf, asinhf, atanf, atanhf, ceilf, cosf, coshf, cospif, expf, exp10f, exp2f,
    fabsf, floorf, logf, log10f, log1pf, log2f, rintf, roundf, rsqrtf, sinf, sinhf, sinpif, sqrtf,
    tanf, tanhf, truncf, __cosf, __expf, __exp10f, __logf, __log10f, __log2f, __sinf;
Binary atan2f, copysignf, fmodf, hypotf, powf;
float fmaf(float, float, float);
int __popcll(unsigned long), __clzll(unsigned long);
template <class T> T atomicCAS(T*, T, T);
template <class T> T atomicAdd(T*, T);
void __threadfence();

// AMD.
#define AXIS(axis)                                                              \
  static unsigned amdgcn_workgroup_size_##axis() { return blockDim.axis; }      \
  static unsigned amdgcn_workgroup_id_##axis() { return blockIdx.axis; }        \
  static unsigned amdgcn_workitem_id_##axis() { return threadIdx.axis; }
AXIS(x) AXIS(y) AXIS(z)
static unsigned amdgcn_mbcnt_lo(unsigned, unsigned base) {
  return base + (current % WAVE < 32 ? current % WAVE : 32);
}
static unsigned amdgcn_mbcnt_hi(unsigned, unsigned base) {
  return base + (current % WAVE < 32 ? 0 : current % WAVE - 32);
}
static unsigned long amdgcn_ballot_w64(bool) { return ballot(); }
static unsigned amdgcn_ds_bpermute(unsigned address, unsigned word) {
  return shuffle(word, address / 4);
}
static void amdgcn_fence(int, const char*) {}
static void amdgcn_wave_barrier() { ballot(); }
static void amdgcn_s_barrier() { pause(at_barrier); }
