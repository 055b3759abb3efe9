// Threads that share out a launch's groups. They are native because waking Python threads costs
// tens of microseconds each, one after another, under the GIL.

using Count = unsigned long;
using Run = void (*)(const void* launch, Count first, Count last, void* scratch);

extern "C" {
int pthread_create(void** thread, const void* attributes, void* (*start)(void*), void* argument);
int pthread_mutex_init(void* mutex, const void* attributes);
int pthread_mutex_lock(void* mutex);
int pthread_mutex_unlock(void* mutex);
int pthread_cond_init(void* condition, const void* attributes);
int pthread_cond_wait(void* condition, void* mutex);
int pthread_cond_broadcast(void* condition);
int sched_yield();
void* calloc(Count count, Count size);
}

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

// About 100 us: long enough to bridge two queued launches, and too short to matter to a neighbour.
constexpr int yields_before_sleep = 300;
constexpr Count chunks_in_a_share = 32;

struct Pool;

// Each on cache lines of its own.
struct Worker {
  Count next, end;
  Pool* pool;
  void* scratch;
  Count index;
  char padding[216];
};

struct Pool {
  // Room for any system's pthread_mutex_t and pthread_cond_t.
  Count mutex[32], wake[32];
  Count generation, is_open, inside, sleepers;
  Run run;
  const void* launch;
  Count chunk, taking_part;
  Worker* workers;
};

Count load(const Count& place) { return __atomic_load_n(&place, __ATOMIC_SEQ_CST); }
void store(Count& place, Count value) { __atomic_store_n(&place, value, __ATOMIC_SEQ_CST); }
Count add(Count& place, Count value) { return __atomic_fetch_add(&place, value, __ATOMIC_SEQ_CST); }

// A worker starts on its own share, which keeps its stream of addresses long and its cache warm,
// and then helps those on slower or busier cores.
void work(Pool& pool, const Worker& self) {
  for (Count step = 0; step < pool.taking_part; ++step) {
    Worker& owner = pool.workers[(self.index + step) % pool.taking_part];
    while (load(owner.next) < owner.end) {
      const Count first = add(owner.next, pool.chunk), last = first + pool.chunk;
      if (first < owner.end)
        pool.run(pool.launch, first, last < owner.end ? last : owner.end, self.scratch);
    }
  }
}

void wait_for_launch(Pool& pool, Count seen) {
  for (int yields = 0; yields < yields_before_sleep; ++yields) {
    if (load(pool.generation) != seen) return;
    sched_yield();
  }
  pthread_mutex_lock(pool.mutex);
  add(pool.sleepers, 1);
  while (load(pool.generation) == seen) pthread_cond_wait(pool.wake, pool.mutex);
  add(pool.sleepers, -1);
  pthread_mutex_unlock(pool.mutex);
}

void* serve(void* argument) {
  const Worker& self = *static_cast<Worker*>(argument);
  Pool& pool = *self.pool;
  for (Count seen = 0;;) {
    wait_for_launch(pool, seen);
    seen = load(pool.generation);
    add(pool.inside, 1);
    if (load(pool.is_open) && self.index < pool.taking_part) work(pool, self);
    add(pool.inside, -1);
  }
}

}  // namespace

// The caller is worker 0. A thread that cannot be started just leaves its share to the others.
EXPORT Pool* nk_pool_create(Count count, void** scratch) {
  Pool* pool = static_cast<Pool*>(calloc(1, sizeof(Pool) + count * sizeof(Worker)));
  if (!pool) return nullptr;
  pthread_mutex_init(pool->mutex, nullptr);
  pthread_cond_init(pool->wake, nullptr);
  pool->workers = reinterpret_cast<Worker*>(pool + 1);
  for (Count index = 0; index < count; ++index) {
    Worker& worker = pool->workers[index];
    worker.pool = pool, worker.scratch = scratch[index], worker.index = index;
    void* thread;
    if (index) pthread_create(&thread, nullptr, serve, &worker);
  }
  return pool;
}

EXPORT void nk_pool_run(Pool* pool, Run run, const void* launch, Count groups, Count workers) {
  if (workers == 1) return run(launch, 0, groups, pool->workers[0].scratch);
  pool->run = run, pool->launch = launch, pool->taking_part = workers;
  pool->chunk = groups / workers / chunks_in_a_share + 1;
  for (Count index = 0; index < workers; ++index) {
    pool->workers[index].next = groups * index / workers;
    pool->workers[index].end = groups * (index + 1) / workers;
  }
  store(pool->is_open, 1);
  add(pool->generation, 1);
  if (load(pool->sleepers)) {
    pthread_mutex_lock(pool->mutex);
    pthread_cond_broadcast(pool->wake);
    pthread_mutex_unlock(pool->mutex);
  }
  work(*pool, pool->workers[0]);
  // Only those that have begun are waited for, so a short launch does not wait for a sleeper.
  store(pool->is_open, 0);
  while (load(pool->inside)) sched_yield();
}
