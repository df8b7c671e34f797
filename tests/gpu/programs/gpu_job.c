// An MPI job on GPUs, which runs its arguments as steps: NAME or NAME=A:B:C. See kSteps.
// KIND is host, device, managed, pinned or pool. Every message's contents are checked.
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/gpu/programs/load_device.h"

#define WORLD MPI_COMM_WORLD

static int rank, ranks;
static char* words[5];  // The current step's A, B and so on.

static void Require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "rank %d: %s\n", rank, what);
  exit(1);
}

static int Number(int word) { return words[word] == NULL ? 0 : (int)strtol(words[word], NULL, 10); }

struct Buffer {
  enum Memory memory;
  int bytes;
  char* at;
};

static struct Buffer Allocate(const char* kind, int bytes) {
  static const char* const names[] = {"host", "device", "managed", "pinned", "pool"};
  enum Memory memory = kHostMemory;
  while (strcmp(kind, names[memory]) != 0) Require(++memory <= kPoolMemory, "unknown memory");
  return (struct Buffer){
      memory, bytes, memory == kHostMemory ? malloc(bytes) : TheDevice()->allocate(memory, bytes)};
}

static void Fill(struct Buffer buffer, int value) {
  if (buffer.memory == kHostMemory) {
    memset(buffer.at, value, buffer.bytes);
  } else {
    TheDevice()->fill(buffer.at, value, buffer.bytes);
  }
}

static void Expect(struct Buffer buffer, int value) {
  char last = 0;
  if (buffer.memory == kHostMemory) {
    last = buffer.at[buffer.bytes - 1];
  } else {
    TheDevice()->fetch(&last, buffer.at + buffer.bytes - 1, 1);
  }
  Require(last == (char)value, "a message arrived with other contents");
}

// From rank 0 to rank 1.
static void Pass(struct Buffer buffer, int tag) {
  static int value;
  ++value;
  if (rank == 0) {
    Fill(buffer, value);
    MPI_Send(buffer.at, buffer.bytes, MPI_BYTE, 1, tag, WORLD);
  } else if (rank == 1) {
    MPI_Recv(buffer.at, buffer.bytes, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE);
    Expect(buffer, value);
  }
}

static int Ordinal(int wanted) { return wanted % TheDevice()->count(); }

static void Gpu(void) {
  const char* own = words[0];
  for (int i = 0; i < rank && strchr(own, ',') != NULL; ++i) own = strchr(own, ',') + 1;
  TheDevice()->choose(Ordinal((int)strtol(own, NULL, 10)));
}

static void Load(void) { TheDevice(); }
static void Start(void) { TheDevice()->start(); }

static void Ring(void) {
  const struct Buffer out = Allocate(words[0], Number(1)), in = Allocate(words[0], Number(1));
  const int left = (rank + ranks - 1) % ranks;
  for (int i = 0; i < Number(2); ++i) {
    Fill(out, rank + i);
    MPI_Sendrecv(out.at, out.bytes, MPI_BYTE, (rank + 1) % ranks, 0, in.at, in.bytes, MPI_BYTE,
                 left, 0, WORLD, MPI_STATUS_IGNORE);
    Expect(in, left + i);
  }
}

static void Send(void) {
  const struct Buffer buffer = Allocate(words[rank == 0 ? 0 : 1], Number(2));
  for (int i = 0; i < Number(3); ++i) Pass(buffer, Number(4));
}

static void Tags(void) {
  const struct Buffer buffer = Allocate(words[0], 8);
  for (int tag = 0; tag < Number(1); ++tag) Pass(buffer, tag);
}

// Each rank frees its buffer and allocates the next on its other GPU, as often as it takes.
static void Reuse(void) {
  const char* before = NULL;
  for (int tag = 0; tag < 4; ++tag) {
    TheDevice()->choose(Ordinal((rank + tag) % 2));
    const struct Buffer buffer = Allocate(tag == 3 ? "pinned" : "device", 64);
    Pass(buffer, tag);
    if (rank == 0 && buffer.at == before) printf("same address\n");
    before = buffer.at;
    TheDevice()->release(buffer.memory, buffer.at);
  }
}

static void Mapped(void) {
  size_t half = 0;
  TheDevice()->choose(Ordinal(1));
  TheDevice()->choose(0);
  char* both = TheDevice()->map_two(0, Ordinal(1), &half);
  MPI_Sendrecv(both, 64, MPI_BYTE, 1 - rank, 0, both + half, 64, MPI_BYTE, 1 - rank, 0, WORLD,
               MPI_STATUS_IGNORE);
}

static char own[4096] __attribute__((aligned(4096)));

static void Pin(void) { TheDevice()->pin(own, sizeof own); }

// The same calls again and again, always with the same buffer.
static void Self(void) {
  for (int i = 0; i < Number(0); ++i) {
    MPI_Send(own, 8, MPI_BYTE, rank, 0, WORLD);
    MPI_Recv(own + 8, 8, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
  }
}

static void* SelfInThread(void* unused) {
  Self();
  return unused;
}

static void Thread(void) {
  pthread_t thread;
  Require(pthread_create(&thread, NULL, SelfInThread, NULL) == 0, "no thread");
  pthread_join(thread, NULL);
}

#include "tests/gpu/programs/gpu_job_calls.h"

static void Barrier(void) { MPI_Barrier(WORLD); }

static void Fork(void) {
  const pid_t child = fork();
  if (child == 0) _exit(MPI_Send(own, 8, MPI_BYTE, MPI_PROC_NULL, 0, WORLD));
  int status = -1;
  Require(waitpid(child, &status, 0) == child && status == 0, "the child failed");
}

static void Crash(void) {
  if (rank == Number(0)) abort();
}

static void Fault(void) {
  if (rank != Number(0)) return;
  Require(TheDevice()->fault() != 0, "the kernel did not fault");
  abort();
}

static void Spin(void) {
  if (rank == Number(0)) TheDevice()->spin();
}

static void Await(void) {
  if (words[1] != NULL && rank != Number(1)) return;
  while (access(words[0], F_OK) != 0) usleep(10000);
}

static void Touch(void) {
  const int file = open(words[0], O_WRONLY | O_APPEND | O_CREAT, 0644);
  if (words[1] != NULL) dprintf(file, "%s\n", words[1]);
  close(file);
}

static int ends_late;
static void Late(void) { ends_late = 1; }

static void EndLate(void) {
  if (!ends_late) return;
  words[0] = "3";
  Self();
  MPI_Finalize();
}

static const struct {
  const char* name;
  void (*run)(void);
} kSteps[] = {
    {"load", Load},        // Loads the driver.
    {"start", Start},      // Initialises it.
    {"gpu", Gpu},          // =ORDINAL,ORDINAL,... by rank; the last is for the rest too.
    {"ring", Ring},        // =KIND:BYTES:COUNT
    {"send", Send},        // =KIND:KIND:BYTES:COUNT:TAG from rank 0 to rank 1.
    {"tags", Tags},        // =KIND:COUNT: likewise, each with a tag of its own.
    {"reuse", Reuse},      //
    {"mapped", Mapped},    // From a mapping of GPU 0 to the next one, of GPU 1.
    {"calls", Calls},      // =KIND: see gpu_job_calls.h.
    {"window", Window},    // =KIND
    {"self", Self},        // =COUNT
    {"thread", Thread},    // =COUNT: the same in a new thread.
    {"pin", Pin},          // Registers their buffer.
    {"barrier", Barrier},  //
    {"fork", Fork},        //
    {"late", Late},        // Sends and finalizes in an exit handler that runs after the driver's.
    {"crash", Crash},      // =RANK
    {"fault", Fault},      // =RANK, whose kernel makes an illegal access before it aborts.
    {"spin", Spin},        // =RANK, which waits for a kernel that never ends.
    {"await", Await},      // =FILE[:RANK] outside MPI.
    {"touch", Touch},      // =FILE[:LINE]
};

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
  atexit(EndLate);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  for (int i = 1; i < argc; ++i) {
    char* rest = argv[i];
    const char* name = strsep(&rest, "=");
    for (size_t word = 0; word < sizeof words / sizeof *words; ++word) {
      words[word] = strsep(&rest, ":");
    }
    size_t step = 0;
    while (strcmp(name, kSteps[step].name) != 0) {
      Require(++step < sizeof kSteps / sizeof *kSteps, "unknown step");
    }
    kSteps[step].run();
  }
  if (!ends_late) MPI_Finalize();
  return 0;
}
