/* A driver with one Hopper GPU that runs nothing. stand_in.py exports only what the chosen release has, and writes
 * entry_points.h, in which every function that is not defined here just succeeds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400 };
enum { DISABLE_TIMING = 2, INTERPROCESS = 4, PROGRAMMATIC_STREAM_SERIALIZATION = 6 };

typedef struct { const char *name; int since; void *function; } EntryPoint;
typedef struct { int process; char rest[60]; } IpcHandle;
typedef struct { int id; _Alignas(8) char value[64]; } Attribute;
typedef struct { unsigned shape[7]; void *stream; Attribute *attributes; unsigned count; } Config;

extern const EntryPoint entry_points[];
int launches, pdl_launches, pool_allocations, graph_launches, load_status; /* The tests read and set these. */
static _Thread_local void *contexts[16];
static _Thread_local int depth;
static void *capturing;

#define GIVES(out, value) { *out = value; return 0; }
#define MAKES(out) GIVES(out, calloc(1, 16))

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found) {
  *function = NULL;
  if (version > VERSION) return INVALID_VALUE;
  for (const EntryPoint *it = entry_points; it->name; it++)
    if (!strcmp(it->name, name) && it->since <= version) *function = it->function;
  return 0;
}

int cuGetErrorString(int status, const char **text) {
  *text = status == 2 ? "the stand-in is full" : NULL;
  return *text ? 0 : INVALID_VALUE;
}

int cuGetExportTable(const void **table, const void *id) { return INVALID_VALUE; }
int cuDriverGetVersion(int *version) GIVES(version, VERSION)
int cuDeviceGetCount(int *count) GIVES(count, 1)
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Stand-in") < 0; }
int cuDeviceTotalMem_v2(size_t *size, int device) GIVES(size, 80ull << 30)

/* As under MIG, where the first version gives the whole GPU's. */
int cuDeviceGetUuid(char *uuid, int device) { return !memset(uuid, 0xFF, 16); }
int cuDeviceGetUuid_v2(char *uuid, int device) {
  for (int i = 0; i < 16; i++) uuid[i] = i * 17;
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  if (VERSION == 12000 && attribute > 129) return INVALID_VALUE; /* The last in CUDA 12.0's cuda.h. */
  *value = attribute == 75 ? 9 : attribute == 76 ? 0 : attribute == 16 ? 132 : 1;
  return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) GIVES(context, (void *)0xC000)
int cuCtxGetCurrent(void **context) GIVES(context, contexts[depth])
int cuCtxGetDevice(int *device) GIVES(device, 0)
int cuCtxPushCurrent_v2(void *context) GIVES(&contexts[++depth], context)
int cuCtxPopCurrent_v2(void **context) { return depth-- ? 0 : INVALID_CONTEXT; }

int cuMemAlloc_v2(void **address, size_t size) { return posix_memalign(address, 256, size) ? 2 : 0; }
int cuMemcpy(void *to, const void *from, size_t size) { return !memcpy(to, from, size); }
int cuMemPoolCreate(void **pool, const void *properties) MAKES(pool)
int cuMemAllocFromPoolAsync(void **address, size_t size, void *pool, void *stream) {
  pool_allocations++;
  return cuMemAlloc_v2(address, size);
}
int cuPointerGetAttribute(int *value, int attribute, void *address) GIVES(value, 0)

int cuStreamCreateWithPriority(void **stream, unsigned flags, int priority) MAKES(stream)
int cuStreamGetCtx(void *stream, void **context) GIVES(context, (void *)0xC000)
int cuStreamIsCapturing(void *stream, int *status) GIVES(status, stream && stream == capturing)
int cuStreamBeginCapture_v2(void *stream, int mode) GIVES(&capturing, stream)
int cuStreamEndCapture(void *stream, void **graph) { capturing = NULL; MAKES(graph) }
int cuGraphInstantiateWithFlags(void **executable, void *graph, uint64_t flags) MAKES(executable)
int cuGraphLaunch(void *executable, void *stream) GIVES(&graph_launches, graph_launches + 1)

int cuEventCreate(unsigned **event, unsigned flags) {
  if (flags & INTERPROCESS && !(flags & DISABLE_TIMING)) return INVALID_VALUE;
  *event = malloc(sizeof flags);
  GIVES(*event, flags)
}
int cuEventElapsedTime(float *milliseconds, unsigned *start, unsigned *end) {
  if ((*start | *end) & DISABLE_TIMING) return INVALID_HANDLE;
  GIVES(milliseconds, 250)
}
int cuIpcGetEventHandle(IpcHandle *handle, unsigned *event) {
  if (!(*event & INTERPROCESS)) return INVALID_VALUE;
  GIVES(handle, ((IpcHandle){getpid(), {[59] = 7}}))
}
int cuIpcOpenEventHandle(unsigned **event, IpcHandle handle) {
  if (handle.rest[59] != 7) return INVALID_HANDLE;
  return handle.process == getpid() ? INVALID_CONTEXT : cuEventCreate(event, DISABLE_TIMING);
}

int cuModuleLoadData(void **module, const void *image) { if (load_status) return load_status; MAKES(module) }
int cuModuleGetFunction(void **function, void *module, const char *name) MAKES(function)
int cuFuncGetAttribute(int *value, int attribute, void *function) GIVES(value, attribute ? 0 : 1024)
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *function, int threads, size_t shared) GIVES(blocks, 1)
int cuTensorMapEncodeTiled(char *map) { return !memset(map, 1, 128); }
int cuLaunchKernel(void *function) GIVES(&launches, launches + 1)
int cuLaunchKernelEx(const Config *config) {
  for (unsigned i = 0; i < config->count; i++) pdl_launches += config->attributes[i].id == PROGRAMMATIC_STREAM_SERIALIZATION;
  GIVES(&launches, launches + 1)
}

#include "entry_points.h"
