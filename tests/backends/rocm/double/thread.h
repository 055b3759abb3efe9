// What the stand-in for HIP and a kernel built for the CPU know of each other.

// What a lane shows the rest of its wave.
typedef struct { int active; __attribute__((aligned(32))) unsigned char bytes[64]; } Slot;

typedef struct Thread {
  const unsigned *groups, *size;
  unsigned group[3], item[3], lane, wave_size;
  // Both wait: the first for the wave's other lanes, and the second for the whole group.
  const Slot* (*exchange)(struct Thread*, const void* value, unsigned size);
  void (*barrier)(struct Thread*);
} Thread;

typedef struct {
  void (*call)(Thread*, unsigned long* arguments);
  int uses_lanes;
  // Of each parameter, and then 0.
  unsigned sizes[32];
} Entry;
