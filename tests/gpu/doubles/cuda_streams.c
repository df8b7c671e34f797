// The driver's double: streams and events. A copy is made at once, but an event that follows it is
// not ready when it is first asked, so that transports complete their operations later.
#include <stdlib.h>

#include "tests/gpu/doubles/cuda_double.h"

struct CUevent_st {
  int pending;
};

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER(kNeedsContext);
  *stream = malloc(1);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER(kNeedsInit);
  free(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(kNeedsInit);
  return CUDA_SUCCESS;
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data,
                             unsigned flags) {
  ENTER(kNeedsInit);
  callback(stream, CUDA_SUCCESS, data);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER(kNeedsContext);
  *event = calloc(1, sizeof **event);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER(kNeedsInit);
  free(event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(kNeedsInit);
  event->pending = 1;
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  ENTER(kNeedsInit);
  const int pending = event->pending;
  event->pending = 0;
  return pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
