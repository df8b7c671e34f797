// libnvidia-ml.so.1 for machines without a GPU: what uctraced and UCX call, as nvml.h documents it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <nvml.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpu/doubles/gpus.h"
#include "tests/gpu/doubles/nvml_controls.h"

enum { kDriver = -1, kLongestFile = 16384, kPollMs = 5 };

struct nvmlDevice_st {
  int index;
};

struct nvmlEventSet_st {
  int registered[kMadeUpGpuCount];
  size_t heard[kMadeUpGpuCount];  // Bytes of N.xids.
};

struct Figures {
  unsigned long long corrected, uncorrected, used, utilisation, throttling;
};

static struct nvmlDevice_st devices[kMadeUpGpuCount] = {{0}, {1}, {2}, {3}};
static atomic_int initialisations;

// Whether the file exists. `text` has kLongestFile bytes.
static int Read(int gpu, const char* name, char* text) {
  char path[256];
  if (gpu == kDriver) {
    snprintf(path, sizeof path, NVML_DOUBLE_FOLDER "driver.%s", name);
  } else {
    snprintf(path, sizeof path, NVML_DOUBLE_FOLDER "%d.%s", gpu, name);
  }
  text[0] = '\0';
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  const ssize_t length = read(fd, text, kLongestFile - 1);
  close(fd);
  if (length > 0) text[length] = '\0';
  return 1;
}

static nvmlReturn_t Misbehave(int gpu, const char* function) {
  char text[kLongestFile];
  while (Read(gpu, function, text) || Read(gpu, "any", text)) {
    if (strncmp(text, "crash", 5) == 0) abort();
    if (strncmp(text, "hang", 4) != 0) return (nvmlReturn_t)strtol(text, NULL, 10);
    usleep(kPollMs * 1000);
  }
  return NVML_SUCCESS;
}

static void NoteCall(int gpu, const char* function) {
  const int fd = open(NVML_DOUBLE_FOLDER "calls", O_WRONLY | O_APPEND | O_CLOEXEC);
  if (fd < 0) return;
  dprintf(fd, "%d %u %d %s\n", getpid(), geteuid(), gpu, function);
  close(fd);
}

static nvmlReturn_t Enter(int gpu, int valid, const char* function) {
  NoteCall(gpu, function);
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  return valid ? Misbehave(gpu, function) : NVML_ERROR_INVALID_ARGUMENT;
}

static nvmlReturn_t EnterDevice(nvmlDevice_t device, int valid, const char* function) {
  for (int gpu = 0; gpu < kMadeUpGpuCount; ++gpu) {
    if (device == &devices[gpu]) return Enter(gpu, valid, function);
  }
  return Enter(kDriver, 0, function);
}

#define RETURN_UNLESS_OK(call)                 \
  do {                                         \
    const nvmlReturn_t status = (call);        \
    if (status != NVML_SUCCESS) return status; \
  } while (0)

static nvmlReturn_t CopyText(const char* text, char* out, unsigned length) {
  if (strlen(text) >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  snprintf(out, length, "%s", text);
  return NVML_SUCCESS;
}

static struct Figures FiguresOf(nvmlDevice_t device) {
  char text[kLongestFile];
  struct Figures figures = {.throttling = 1};  // The clocks of an idle GPU are down.
  if (!Read(device->index, "figures", text)) return figures;
  char* rest = text;
  figures.corrected = strtoull(rest, &rest, 0);
  figures.uncorrected = strtoull(rest, &rest, 0);
  figures.used = strtoull(rest, &rest, 0);
  figures.utilisation = strtoull(rest, &rest, 0);
  figures.throttling = strtoull(rest, &rest, 0);
  return figures;
}

// ---- The library ----

nvmlReturn_t nvmlInit_v2(void) {
  NoteCall(kDriver, __func__);
  RETURN_UNLESS_OK(Misbehave(kDriver, __func__));
  ++initialisations;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
  RETURN_UNLESS_OK(Enter(kDriver, 1, __func__));
  --initialisations;
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  static const char* const kTexts[] = {[NVML_SUCCESS] = "Success",
                                       [NVML_ERROR_UNINITIALIZED] = "Uninitialized",
                                       [NVML_ERROR_INVALID_ARGUMENT] = "Invalid Argument",
                                       [NVML_ERROR_NOT_SUPPORTED] = "Not Supported",
                                       [NVML_ERROR_NO_PERMISSION] = "Insufficient Permissions",
                                       [NVML_ERROR_INSUFFICIENT_SIZE] = "Insufficient Size",
                                       [NVML_ERROR_DRIVER_NOT_LOADED] = "Driver Not Loaded",
                                       [NVML_ERROR_TIMEOUT] = "Timeout",
                                       [NVML_ERROR_GPU_IS_LOST] = "GPU is lost"};
  const int known = (size_t)result < sizeof kTexts / sizeof *kTexts && kTexts[result] != NULL;
  return known ? kTexts[result] : "Unknown Error";
}

// ---- Devices ----

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  RETURN_UNLESS_OK(Enter(kDriver, deviceCount != NULL, __func__));
  *deviceCount = kMadeUpGpuCount;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  RETURN_UNLESS_OK(Enter((int)index, index < kMadeUpGpuCount && device != NULL, __func__));
  *device = &devices[index];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  RETURN_UNLESS_OK(EnterDevice(device, uuid != NULL, __func__));
  return CopyText(kMadeUpGpus[device->index].uuid, uuid, length);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  RETURN_UNLESS_OK(EnterDevice(device, name != NULL, __func__));
  return CopyText(kMadeUpGpus[device->index].name, name, length);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  RETURN_UNLESS_OK(EnterDevice(device, pci != NULL, __func__));
  const struct MadeUpGpu* gpu = &kMadeUpGpus[device->index];
  *pci = (nvmlPciInfo_t){.domain = gpu->domain, .bus = gpu->bus, .pciDeviceId = 0x10de};
  snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, NVML_DEVICE_PCI_BUS_ID_LEGACY_FMT,
           gpu->domain & 0xffff, gpu->bus & 0xff, 0U);
  snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, gpu->domain, gpu->bus, 0U);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t errorType,
                                         nvmlEccCounterType_t counterType,
                                         unsigned long long* eccCounts) {
  const int valid = errorType < NVML_MEMORY_ERROR_TYPE_COUNT &&
                    counterType < NVML_ECC_COUNTER_TYPE_COUNT && eccCounts != NULL;
  RETURN_UNLESS_OK(EnterDevice(device, valid, __func__));
  const struct Figures figures = FiguresOf(device);
  *eccCounts =
      errorType == NVML_MEMORY_ERROR_TYPE_CORRECTED ? figures.corrected : figures.uncorrected;
  if (counterType == NVML_AGGREGATE_ECC) *eccCounts += 1000;  // From before the last reboot.
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  RETURN_UNLESS_OK(EnterDevice(device, memory != NULL, __func__));
  memory->total = kMadeUpGpus[device->index].memory;
  memory->used = FiguresOf(device).used;
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  RETURN_UNLESS_OK(EnterDevice(device, utilization != NULL, __func__));
  *utilization = (nvmlUtilization_t){.gpu = (unsigned)FiguresOf(device).utilisation};
  return NVML_SUCCESS;
}

// The name that drivers of every age have.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long* clocksThrottleReasons) {
  RETURN_UNLESS_OK(EnterDevice(device, clocksThrottleReasons != NULL, __func__));
  *clocksThrottleReasons = FiguresOf(device).throttling;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_t* infos) {
  const int valid = infoCount != NULL && (infos != NULL || *infoCount == 0);
  RETURN_UNLESS_OK(EnterDevice(device, valid, __func__));
  char text[kLongestFile];
  Read(device->index, "processes", text);
  const unsigned room = *infoCount;
  *infoCount = 0;
  char* rest = text;
  for (unsigned pid = 0; (pid = (unsigned)strtoul(rest, &rest, 10)) != 0; ++*infoCount) {
    const nvmlProcessInfo_t info = {pid, strtoull(rest, &rest, 10), ~0U, ~0U};
    if (*infoCount < room) infos[*infoCount] = info;
  }
  return *infoCount <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

// These GPUs have no NVLink and are in no fabric, which UCX asks about.

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount,
                                      nvmlFieldValue_t* values) {
  RETURN_UNLESS_OK(EnterDevice(device, values != NULL, __func__));
  for (int i = 0; i < valuesCount; ++i) values[i].nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link,
                                                 nvmlPciInfo_t* pci) {
  RETURN_UNLESS_OK(EnterDevice(device, link < NVML_NVLINK_MAX_LINKS && pci != NULL, __func__));
  return NVML_ERROR_NOT_SUPPORTED;
}

#ifdef nvmlGpuFabricInfo_v2
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* gpuFabricInfo) {
  RETURN_UNLESS_OK(EnterDevice(device, gpuFabricInfo != NULL, __func__));
  return NVML_ERROR_NOT_SUPPORTED;
}
#endif

// ---- Events ----

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  RETURN_UNLESS_OK(Enter(kDriver, set != NULL, __func__));
  *set = calloc(1, sizeof **set);
  return *set != NULL ? NVML_SUCCESS : NVML_ERROR_UNKNOWN;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  RETURN_UNLESS_OK(Enter(kDriver, 1, __func__));
  free(set);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t set) {
  RETURN_UNLESS_OK(EnterDevice(device, set != NULL, __func__));
  if (eventTypes != nvmlEventTypeXidCriticalError) return NVML_ERROR_NOT_SUPPORTED;
  char text[kLongestFile];
  Read(device->index, "xids", text);
  set->heard[device->index] = strlen(text);
  set->registered[device->index] = 1;
  return NVML_SUCCESS;
}

static int TakeXid(nvmlEventSet_t set, int gpu, nvmlEventData_t* data) {
  char text[kLongestFile];
  Read(gpu, "xids", text);
  const char* end = strlen(text) > set->heard[gpu] ? strchr(text + set->heard[gpu], '\n') : NULL;
  if (end == NULL) return 0;
  *data = (nvmlEventData_t){&devices[gpu], nvmlEventTypeXidCriticalError,
                            strtoull(text + set->heard[gpu], NULL, 10), ~0U, ~0U};
  set->heard[gpu] = (size_t)(end + 1 - text);
  return 1;
}

// The note of a call names the GPU that is listened to, so that a test can wait for that.
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data, unsigned timeoutms) {
  RETURN_UNLESS_OK(Enter(kDriver, set != NULL && data != NULL, __func__));
  for (unsigned waited = 0;; waited += kPollMs) {
    for (int gpu = 0; gpu < kMadeUpGpuCount; ++gpu) {
      if (!set->registered[gpu]) continue;
      if (waited == 0) NoteCall(gpu, __func__);
      if (TakeXid(set, gpu, data)) return NVML_SUCCESS;
      RETURN_UNLESS_OK(Misbehave(gpu, __func__));
    }
    if (waited >= timeoutms) return NVML_ERROR_TIMEOUT;
    usleep(kPollMs * 1000);
  }
}
