/* Loaded, one kernel or host function that is loaded on one device: packs the arguments, checks the limits and calls the driver.
 * It is a part of launcher.c. */

typedef struct {
  int kind, size, offset, alignment, writes;
  unsigned memories;     /* A bit for each of DLPack's kinds of memory that a pointer takes. */
  unsigned long keys[2]; /* The types that a pointer takes; 0 for any. */
} Parameter;

typedef struct {
  PyObject_HEAD
  void *handle;
  Native native;
  Parameter *parameters;
  Py_ssize_t count, bytes;
  int *starts; /* Where each of the code's own parameters is among the bytes. There are fewer if structs are flat. */
  Py_ssize_t start_count;
  char is_flat, is_away, grid_counts_clusters, requires_block;
  long long max_threads, max_block[3], max_grid[3], shared_allowed;
  long long cluster_needed[3], cluster_allowed[3], block_allowed[3];
  char has_pdl, synchronous, captured;
  char uses_gpu, needs_order, result_is_status; /* These four are a host function's. */
  int result_bytes;
} Loaded;

typedef struct {
  long long grid[3], block[3], cluster[3], shared; /* The cluster is zeros if none was given. */
  int device, cooperative, pdl;                    /* The device is -1 if none was given. */
  bool host;                                       /* A host function has only a device and a stream. */
  PyObject *stream;
} Config;

#define TRIPLE(a) (a)[0], (a)[1], (a)[2]
#define ADDRESSES(a) &(a)[0], &(a)[1], &(a)[2]

RARE static PyObject *config_tuple(const Config *c) {
  return Py_BuildValue("(LLL)(LLL)L(LLL)OO", TRIPLE(c->grid), TRIPLE(c->block), c->shared, TRIPLE(c->cluster),
                       c->cooperative ? Py_True : Py_False, c->pdl ? Py_True : Py_False);
}

static int loaded_init(Loaded *f, PyObject *args, PyObject *Py_UNUSED(keywords)) {
  PyObject *handle, *native, *parameters, *starts;
  if (!PyArg_ParseTuple(args, "OO!O!O!n|L(LLL)(LLL)(LLL)b", &handle, &PyTuple_Type, &native, &PyTuple_Type, &parameters,
                        &PyTuple_Type, &starts, &f->bytes,
                        &f->max_threads, ADDRESSES(f->max_block), ADDRESSES(f->max_grid), ADDRESSES(f->cluster_needed),
                        &f->has_pdl))
    return -1;
  f->handle = PyLong_AsVoidPtr(handle);
  void *addresses[sizeof(Native) / sizeof(void *)] = {0};
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(native) && i < (Py_ssize_t)Py_ARRAY_LENGTH(addresses); i++)
    addresses[i] = PyLong_AsVoidPtr(PyTuple_GET_ITEM(native, i));
  memcpy(&f->native, addresses, sizeof addresses);
  f->is_away = f->native.context != NULL; /* So the first launch asks. compute-sanitizer reports one that is refused. */
  PyMem_Free(f->parameters);
  PyMem_Free(f->starts);
  f->count = 0;
  f->start_count = PyTuple_GET_SIZE(starts);
  f->starts = PyMem_Calloc(f->start_count + 1, sizeof(int));
  if (!(f->parameters = PyMem_Calloc(PyTuple_GET_SIZE(parameters) + 1, sizeof(Parameter))) || !f->starts) {
    PyErr_NoMemory();
    return -1;
  }
  for (Parameter *p = f->parameters; f->count < PyTuple_GET_SIZE(parameters); f->count++, p++) {
    if (!PyArg_ParseTuple(PyTuple_GET_ITEM(parameters, f->count), "iiiipIkk", &p->offset, &p->kind, &p->size, &p->alignment,
                          &p->writes, &p->memories, &p->keys[0], &p->keys[1]))
      return -1;
  }
  for (Py_ssize_t i = 0; i < f->start_count; i++) f->starts[i] = (int)PyLong_AsLong(PyTuple_GET_ITEM(starts, i));
  return PyErr_Occurred() ? -1 : 0;
}

static void loaded_dealloc(Loaded *f) {
  PyMem_Free(f->parameters);
  PyMem_Free(f->starts);
  Py_TYPE(f)->tp_free(f);
}

typedef union {
  uintptr_t address;
  long long integer;
  double real;
  float narrow;
  char bytes[8];
} Word;

/* Writes a parameter's value. False if Python must look at it. */
static bool pack(const Parameter *p, PyObject *value, const View *v, int device, Word *slot) {
  if (p->kind == POINTER || p->kind == REFERENCE) {
    if (v->wrapper == TENSOR_MAP) return false;
    if (!v->method) {
      if (value == Py_None ? p->kind == REFERENCE : v->wrapper != POINTER_WRAPPER) return false;
      slot->address = value == Py_None ? 0 : (uintptr_t)PyLong_AsVoidPtr(v->array);
      return true;
    }
    slot->address = v->is.address;
    bool right_type = !p->keys[0] || v->is.key == p->keys[0] || v->is.key == p->keys[1];
    bool right_place = (p->memories >> (v->is.memory & 31) & 1) && (v->is.device == device || v->is.memory == DL_CPU);
    bool right_layout = (v->is.contiguous || v->wrapper) && !(v->is.address & (p->alignment - 1));
    return right_place && !(p->writes && v->is.readonly) && (v->wrapper == POINTER_WRAPPER || (right_type && right_layout));
  }
  if (p->kind >= HALF && PyFloat_Check(value)) {
    double real = PyFloat_AS_DOUBLE(value);
    if (p->kind == DOUBLE) slot->real = real;
    else if (p->kind == FLOAT) slot->narrow = (float)real;
    else if (PyFloat_Pack2(real, slot->bytes, 1)) {
      PyErr_Clear();
      return false;
    }
    return true;
  }
  if (p->kind <= OTHER || p->kind == HALF || !PyLong_Check(value)) return false;
  int overflow, bits = 8 * p->size;
  long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow) return false;
  if (p->kind == DOUBLE) slot->real = (double)integer;
  else if (p->kind == FLOAT) slot->narrow = (float)integer;
  else slot->integer = integer; /* Little-endian, so the low bytes come first. */
  switch (p->kind) {
    case SIGNED: return integer >> (bits - 1) == 0 || integer >> (bits - 1) == -1;
    case UNSIGNED: return integer >= 0 && integer >> (bits - 1) <= 1;
    case BOOLEAN: return integer == 0 || integer == 1;
    default: return true;
  }
}

RARE static int pack_in_python(Loaded *f, Py_ssize_t index, PyObject *value, const View *v, void *slot) {
  PyObject *position = PyLong_FromSsize_t(index);
  PyObject *seen = !v->method ? Py_NewRef(Py_None)
                                : Py_BuildValue("KiikOO", (unsigned long long)v->is.address, v->is.memory, v->is.device, v->is.key,
                                                v->is.contiguous ? Py_True : Py_False, v->is.readonly ? Py_True : Py_False);
  PyObject *bytes = position && seen ? CALL(f, convert, position, value, seen) : NULL;
  Py_XDECREF(position);
  Py_XDECREF(seen);
  if (!bytes) return -1;
  bool fits = PyBytes_Check(bytes) && PyBytes_GET_SIZE(bytes) == f->parameters[index].size;
  if (f->parameters[index].kind != BITS) memset(slot, 0, f->parameters[index].size); /* Bit-fields share bytes. */
  for (Py_ssize_t i = 0; fits && i < PyBytes_GET_SIZE(bytes); i++) ((char *)slot)[i] |= PyBytes_AS_STRING(bytes)[i];
  if (!fits) PyErr_SetString(PyExc_SystemError, "convert() returned the wrong number of bytes");
  Py_DECREF(bytes);
  return fits ? 0 : -1;
}

static bool within_limits(const Loaded *f, const Config *c) {
  if (UNLIKELY(f->requires_block) && memcmp(c->block, f->block_allowed, sizeof c->block)) return false;
  const long long *cluster = c->cluster[0] ? c->cluster : f->cluster_needed;
  for (int i = 0; i < 3; i++) {
    if (c->block[i] < 1 || c->block[i] > f->max_block[i] || c->grid[i] < 0 || c->grid[i] > f->max_grid[i]) return false;
    if (cluster[0] && (cluster[i] != f->cluster_allowed[i] || c->grid[i] % cluster[i])) return false;
  }
  return c->block[0] * c->block[1] * c->block[2] <= f->max_threads && c->shared >= 0 && c->shared <= f->shared_allowed;
}

/* Python raises, or opts the kernel in to what the launch needs. */
RARE static int admit(Loaded *f, const Config *c) {
  if (tell(f, names.admit, "(N)", config_tuple(c))) return -1;
  memcpy(f->cluster_allowed, c->cluster[0] ? c->cluster : f->cluster_needed, sizeof f->cluster_allowed);
  memcpy(f->block_allowed, c->block, sizeof f->block_allowed);
  return 0;
}

__attribute__((noinline)) static int launch_extended(const Loaded *f, const Config *c, void *stream, void **parameters) {
  CUlaunchAttribute attributes[3];
  unsigned count = 0;
  if (c->cluster[0]) attributes[count++] = (CUlaunchAttribute){CU_CLUSTER_DIMENSION, {TRIPLE(c->cluster)}};
  if (c->cooperative) attributes[count++] = (CUlaunchAttribute){CU_COOPERATIVE, {1}};
  /* Without PDL a kernel starts after the one before it has ended, which is all that it may rely on. */
  if (c->pdl && f->has_pdl) attributes[count++] = (CUlaunchAttribute){CU_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  CUlaunchConfig config = {{TRIPLE(c->grid)}, {TRIPLE(c->block)}, c->shared, stream, attributes, count};
  for (int i = 0; i < 3; i++)
    if (f->grid_counts_clusters && f->cluster_needed[i]) config.grid[i] /= f->cluster_needed[i];
  return f->native.launch_ex(&config, f->handle, parameters, NULL);
}

static inline int launch_here(const Loaded *f, const Config *c, void *stream, void **parameters) {
  if (c->cluster[0] || c->cooperative || c->pdl || f->grid_counts_clusters) return launch_extended(f, c, stream, parameters);
  return f->native.launch(f->handle, TRIPLE(c->grid), TRIPLE(c->block), c->shared, stream, parameters, NULL);
}

/* `failure` is the status of an attempt in the thread's own context, if there was one. */
__attribute__((noinline)) static int launch_in_context(Loaded *f, const Config *c, void *stream, void **parameters,
                                                       int failure) {
  const Native *cuda = &f->native;
  void *context;
  int status = cuda->get_context(&context), capture;
  bool elsewhere = context != cuda->context;
  if (failure && !elsewhere) return failure;
  if (status || (elsewhere && (status = cuda->push_context(cuda->context)))) return status;
  f->is_away = elsewhere;
  status = launch_here(f, c, stream, parameters);
  if (stream && !f->captured && !cuda->is_capturing(stream, &capture) && capture) f->captured = true;
  if (elsewhere) cuda->pop_context(&context);
  return status;
}

/* Needs no GIL, and must not hold it: the driver blocks while the stream's queue is full.
 *
 * The driver refuses a kernel in another context's default stream, so there the context is asked for only then. */
static inline int call_driver(Loaded *f, const Config *c, void *stream, void **parameters) {
  if (stream || f->is_away) return launch_in_context(f, c, stream, parameters, 0);
  int status = launch_here(f, c, stream, parameters);
  return UNLIKELY(status) ? launch_in_context(f, c, stream, parameters, status) : 0;
}

RARE static PyObject *tuple_from(PyObject *const *items, Py_ssize_t count) {
  PyObject *tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
  return tuple;
}

#include "host.h"

static int launch_packed(Loaded *f, const Config *c, void *stream, PyObject *const *args, Py_ssize_t count, char *buffer,
                         void **parameters) {
  if (!f->native.launch) return tell(f, names.run, "(Ny#N)", config_tuple(c), buffer, f->bytes, tuple_from(args, count));

  int status;
  Py_BEGIN_ALLOW_THREADS
  status = call_driver(f, c, stream, parameters);
  Py_END_ALLOW_THREADS
  if (status) {
    tell(f, names.failed, "(iN)", status, config_tuple(c));
    return -1;
  }
  return f->synchronous ? tell(f, names.wait, "(N)", PyLong_FromVoidPtr(stream)) : 0;
}

static PyObject *loaded_call(Loaded *f, const Config *c, int device, void *stream, PyObject *const *args, Py_ssize_t count,
                             const View *views) {
  if (count != f->count) {
    tell(f, names.miscounted, "(n)", count);
    return NULL;
  }
  char *buffer = alloca(f->bytes + 8);
  if (UNLIKELY(f->is_flat)) memset(buffer, 0, f->bytes);
  for (Py_ssize_t i = 0; i < count; i++) {
    const Parameter *p = &f->parameters[i];
    const View *v = &views[i];
    char *slot = buffer + p->offset;
    Word word; /* A field may be narrower than this, and need not be aligned. */
    if (pack(p, args[i], v, device, &word)) {
      if (!f->is_flat || p->size == 8) memcpy(slot, &word, 8);
      else if (p->size == 4) memcpy(slot, &word, 4);
      else memcpy(slot, &word, p->size);
    } else if (v->wrapper == TENSOR_MAP && p->kind == OTHER && p->size == MAP_BYTES && v->is.device == device &&
               v->is.memory == DL_CUDA && v->is.address == ((TensorMap *)args[i])->address) {
      memcpy(slot, ((TensorMap *)args[i])->encoded, MAP_BYTES);
    } else if (pack_in_python(f, i, args[i], v, slot)) {
      return NULL;
    }
  }
  void **parameters = alloca((f->start_count + 1) * sizeof(void *));
  for (Py_ssize_t i = 0; i < f->start_count; i++) parameters[i] = buffer + f->starts[i];
  if (!c->host && !within_limits(f, c) && admit(f, c)) return NULL;
  if (!c->host && (!c->grid[0] || !c->grid[1] || !c->grid[2])) Py_RETURN_NONE;
  /* Beforehand, since a call that fails may have written too. */
  for (Py_ssize_t i = 0; i < count; i++)
    if (f->parameters[i].writes && views[i].method && wrote_to(&views[i])) return NULL;
  if (c->host) return host_call(f, c, stream, parameters);
  return launch_packed(f, c, stream, args, count, buffer, parameters) ? NULL : Py_NewRef(Py_None);
}

static PyTypeObject LoadedType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "warpkiln.runtime._launcher.Loaded",
    .tp_basicsize = sizeof(Loaded),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)loaded_init,
    .tp_dealloc = (destructor)loaded_dealloc,
    .tp_members = (PyMemberDef[]){{"shared_allowed", T_LONGLONG, offsetof(Loaded, shared_allowed)},
                                  {"synchronous", T_BOOL, offsetof(Loaded, synchronous)},
                                  {"captured", T_BOOL, offsetof(Loaded, captured)},
                                  {"is_flat", T_BOOL, offsetof(Loaded, is_flat)},
                                  {"grid_counts_clusters", T_BOOL, offsetof(Loaded, grid_counts_clusters)},
                                  {"requires_block", T_BOOL, offsetof(Loaded, requires_block)},
                                  {"uses_gpu", T_BOOL, offsetof(Loaded, uses_gpu)},
                                  {"needs_order", T_BOOL, offsetof(Loaded, needs_order)},
                                  {"result_is_status", T_BOOL, offsetof(Loaded, result_is_status)},
                                  {"result_bytes", T_INT, offsetof(Loaded, result_bytes)},
                                  {NULL}},
};
