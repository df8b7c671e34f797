// The driver's double: its start and end, devices and contexts.
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gpu/doubles/cuda_double.h"
#include "tests/gpu/doubles/gpus.h"
#include "tests/gpu/doubles/nvml_controls.h"

enum { kStackDepth = 32 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static CUresult phase = CUDA_ERROR_NOT_INITIALIZED;
static const struct MadeUpGpu* visible[kMadeUpGpuCount];
static int visible_count;
static struct CUctx_st primaries[kMadeUpGpuCount];
static unsigned long long contexts_made;
static _Thread_local CUcontext stack[kStackDepth];
static _Thread_local int depth;

static CUresult WatchAgent(const char* function, const void* caller) {
  const char* log = getenv("CUDA_DOUBLE_LOG");
  const char* failing = getenv("CUDA_DOUBLE_FAIL");
  Dl_info from;
  if ((log == NULL && failing == NULL) || dladdr(caller, &from) == 0 ||
      strstr(from.dli_fname, "libuctrace") == NULL) {
    return CUDA_SUCCESS;
  }
  if (log != NULL) {
    const int file = open(log, O_WRONLY | O_APPEND | O_CREAT, 0644);
    dprintf(file, "%s\n", function);
    close(file);
  }
  const size_t length = strlen(function);
  const int fails =
      failing != NULL && strncmp(failing, function, length) == 0 && failing[length] == ':';
  return fails ? (CUresult)strtol(failing + length + 1, NULL, 10) : CUDA_SUCCESS;
}

CUresult Enter(const char* function, const void* caller, enum Need need) {
  const CUresult injected = WatchAgent(function, caller);
  pthread_mutex_lock(&lock);
  if (injected != CUDA_SUCCESS || need == kNeedsNothing) return injected;
  if (phase != CUDA_SUCCESS || need == kNeedsInit) return phase;
  if (Current() == NULL) return CUDA_ERROR_INVALID_CONTEXT;
  return Current()->references == 0 ? CUDA_ERROR_CONTEXT_IS_DESTROYED : Current()->sticky;
}

void Leave(const CUresult* entered) { pthread_mutex_unlock(&lock); }

CUcontext Current(void) { return depth == 0 ? NULL : stack[depth - 1]; }

int IsOrdinal(int ordinal) { return ordinal >= 0 && ordinal < visible_count; }

// A list of indexes and beginnings of UUIDs, which ends at the first that is invalid.
static void ChooseVisible(const char* list) {
  for (const char* at = list == NULL ? "0,1,2,3" : list; visible_count < kMadeUpGpuCount; ++at) {
    const size_t length = strcspn(at, ",");
    long index = isdigit(*at) ? strtol(at, NULL, 10) : kMadeUpGpuCount;
    for (int i = 0; i < kMadeUpGpuCount; ++i) {
      if (length > strlen("GPU-") && strncmp(at, kMadeUpGpus[i].uuid, length) == 0) index = i;
    }
    if (index >= kMadeUpGpuCount) return;
    visible[visible_count++] = &kMadeUpGpus[index];
    at += length;
    if (*at == '\0') return;
  }
}

static void ShutDown(void) { phase = CUDA_ERROR_DEINITIALIZED; }

CUresult cuInit(unsigned flags) {
  ENTER(kNeedsNothing);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (phase != CUDA_ERROR_NOT_INITIALIZED) return phase;
  ChooseVisible(getenv("CUDA_VISIBLE_DEVICES"));
  if (visible_count == 0) return CUDA_ERROR_NO_DEVICE;
  atexit(ShutDown);
  return phase = CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  static _Thread_local char buffer[32];
  snprintf(buffer, sizeof buffer, "CUDA error %d", error);
  *text = buffer;
  return CUDA_SUCCESS;
}

static CUresult SetContextFlags(unsigned flags) {
  ENTER(kNeedsContext);
  return CUDA_SUCCESS;
}

// Of the optional functions that UCX asks for, it has one.
CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  ENTER(kNeedsNothing);
  const int found = strcmp(symbol, "cuCtxSetFlags") == 0;
  *function = found ? SetContextFlags : NULL;
  if (status != NULL) {
    *status = found ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}

#define ENTER_FOR(device) \
  ENTER(kNeedsInit);      \
  if (!IsOrdinal(device)) return CUDA_ERROR_INVALID_DEVICE

CUresult cuDeviceGetCount(int* count) {
  ENTER(kNeedsInit);
  *count = visible_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER_FOR(ordinal);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  ENTER_FOR(device);
  snprintf(name, size, "%s", visible[device]->name);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  ENTER_FOR(device);
  snprintf(text, size, "%04X:%02X:00.0", visible[device]->domain, visible[device]->bus);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  ENTER_FOR(device);
  const char* at = visible[device]->uuid + strlen("GPU");
  for (size_t i = 0; i < sizeof uuid->bytes; ++i, at += 2) {
    if (*at == '-') ++at;
    uuid->bytes[i] = (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
  }
  return CUDA_SUCCESS;
}

// The first form differs only under MIG.
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device)
    __attribute__((alias("cuDeviceGetUuid_v2")));

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  ENTER_FOR(device);
  *bytes = visible[device]->memory;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ENTER_FOR(device);
  if (attribute <= 0) return CUDA_ERROR_INVALID_VALUE;
  *value = attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING ||
           attribute == CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY;
  if (attribute == CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID) *value = (int)visible[device]->domain;
  if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) *value = (int)visible[device]->bus;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = 8;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  ENTER_FOR(device);
  *can = IsOrdinal(peer) && peer != device;
  return CUDA_SUCCESS;
}

static void* Idle(void* unused) { return unused; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER_FOR(device);
  *context = &primaries[device];
  if (primaries[device].references++ > 0) return CUDA_SUCCESS;
  primaries[device] = (struct CUctx_st){device, 1, ++contexts_made};
  pthread_t thread;
  if (getenv("CUDA_DOUBLE_NO_THREAD") == NULL && pthread_create(&thread, NULL, Idle, NULL) == 0) {
    pthread_detach(thread);
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER_FOR(device);
  if (primaries[device].references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--primaries[device].references == 0) FreeMemoryOf(&primaries[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  ENTER_FOR(device);
  *flags = 0;
  *active = primaries[device].references > 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER(kNeedsInit);
  *context = Current();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(kNeedsInit);
  if (depth > 0) --depth;
  if (context != NULL) stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER(kNeedsInit);
  if (context == NULL || depth == kStackDepth) return CUDA_ERROR_INVALID_VALUE;
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ENTER(kNeedsInit);
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (context != NULL) *context = Current();
  --depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  ENTER(kNeedsContext);
  *device = Current()->ordinal;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  ENTER(context == NULL ? kNeedsContext : kNeedsInit);
  if (context == NULL) context = Current();
  *id = context->id;
  return context->references == 0 ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  { ENTER(kNeedsContext); }
  while (Current()->busy) pause();
  return CUDA_SUCCESS;
}

// The kernel's driver reports an illegal access as Xid 31, which NVML's double reads from a file.
static void ReportXid(const struct MadeUpGpu* gpu) {
  char path[256];
  snprintf(path, sizeof path, "%s%d.xids", NVML_DOUBLE_FOLDER, (int)(gpu - kMadeUpGpus));
  mkdir(NVML_DOUBLE_FOLDER, 0777);
  const int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
  dprintf(file, "31\n");
  close(file);
}

CUresult CudaDoubleLaunch(enum CudaDoubleKernel kernel) {
  ENTER(kNeedsContext);
  if (kernel == kKernelThatNeverEnds) {
    Current()->busy = 1;
  } else {
    Current()->sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    ReportXid(visible[Current()->ordinal]);
  }
  return CUDA_SUCCESS;
}
