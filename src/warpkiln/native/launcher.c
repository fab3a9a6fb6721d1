/* The launcher: from Python arguments to cuLaunchKernel in one call, with every argument checked.
 *
 * This file decides only what is common and right. Whatever is rare or wrong goes to a method of the Python subclasses
 * (in runtime/) or to a function of hooks.py, which mends it or words the error.
 * It links to neither CUDA nor a framework: a Loaded is handed the addresses that it calls. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include <alloca.h>
#include <stdbool.h>

#include "abi.h"
#include "attribute.h"

__attribute__((visibility("hidden"))) int add_dlpack(PyObject *module); /* In dlpack.c. */

/* How to look at an object of some type; hooks.classify decides, once for each type. */
enum { PLAIN, TORCH, CUPY, OWN, DESCRIBED, FOREIGN, RECORD, POINTER_WRAPPER, STRIDED_WRAPPER, TENSOR_MAP };
/* What a parameter takes without Python's help; see arguments.py. */
enum { BITS, OTHER, POINTER, REFERENCE, SIGNED, UNSIGNED, BOOLEAN, HALF, FLOAT, DOUBLE };
enum { MAX_ARGUMENTS = 4096, MAX_AXES = 64 };

#define NAMES(X)                                                                                                       \
  X(grid) X(block) X(dynamic_shared_bytes) X(stream) X(device) X(cluster) X(cooperative) X(pdl) X(data) X(ptr)         \
  X(device_id) X(dtype) X(_c_contiguous) X(_view) X(_place) X(memory) X(classify) X(dtype_key) X(view_of) X(place_of)  \
  X(hold_stream) X(shape_of) X(ordinal_of) X(default_backend) X(_load) X(_misplaced) X(_bad_call)                      \
  X(_streams_disagree) X(_stream_elsewhere) X(miscounted) X(convert) X(admit) X(failed) X(wait) X(run) X(shape)        \
  X(before) X(after) X(ended) X(result) X(is_neg) X(is_conj) X(strides) X(hold) X(note_write)                  \
  X(frameworks_loaded) X(capture_query) X(_currents_disagree) X(_outside_capture) X(wrapper_repr) X(raw_address)       \
  X(no_array) X(device_of_array) X(current_ordinal) X(_flatten) X(dtype_number) X(ndim) X(size) X(_appearance)        \
  X(_resolve) X(no_scratch) X(_refuse) X(_too_many_axes) X(requires_grad) X(_warn_of_gradient) X(nout) X(_ufunc) X(base)
#define DECLARE(name) PyObject *name;
static struct { NAMES(DECLARE) } names;

static PyObject *hooks, *backend_override, *stream_scope, *contexts_in_use, *default_backend, *kinds, *dtype_keys, *dtype_numbers;
static PyTypeObject *stream_type;

/* Each launch runs enough of the driver to empty the processor's instruction cache, so ours is paid for by the cache
 * line and by the call into another library. What is rare is kept out of the way. */
#define RARE __attribute__((cold, noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define CALL(object, name, ...) PyObject_CallMethodObjArgs((PyObject *)(object), names.name, ##__VA_ARGS__, NULL)

/* Calls a method with the arguments of a Py_BuildValue format, and drops its result. */
RARE static int tell(void *object, PyObject *name, const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *arguments = Py_VaBuildValue(format, values);
  va_end(values);
  PyObject *method = arguments ? PyObject_GetAttr(object, name) : NULL;
  PyObject *result = method ? PyObject_Call(method, arguments, NULL) : NULL;
  Py_XDECREF(arguments);
  Py_XDECREF(method);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

/* Takes over a reference to an int, which may be null for an error. */
static int take_integer(PyObject *integer, uintptr_t *out) {
  if (!integer) return -1;
  *out = (uintptr_t)PyLong_AsVoidPtr(integer);
  Py_DECREF(integer);
  return !*out && PyErr_Occurred() ? -1 : 0;
}

/* A borrowed `cache[key]`, which the hook fills on a miss. */
static PyObject *remembered(PyObject *cache, PyObject *hook, PyObject *key) {
  PyObject *value = PyDict_GetItemWithError(cache, key);
  if (value || PyErr_Occurred()) return value;
  PyObject *made = PyObject_CallMethodOneArg(hooks, hook, key);
  value = made ? PyDict_SetDefault(cache, key, made) : NULL;
  Py_XDECREF(made);
  return value;
}

/* A context variable's value. Many programs never set one, which a flag tells sooner. */
static PyObject *context_value(PyObject *variable) {
  PyObject *value;
  if (!*PyByteArray_AS_STRING(contexts_in_use)) return Py_NewRef(Py_None);
  return PyContextVar_Get(variable, NULL, &value) ? NULL : value;
}

static PyObject *active_backend(void) {
  PyObject *backend = context_value(backend_override);
  if (backend != Py_None) return backend;
  Py_DECREF(backend);
  if (UNLIKELY(!default_backend)) default_backend = CALL(hooks, default_backend);
  return Py_XNewRef(default_backend);
}

static bool positive(PyObject *value, long long *out) {
  int overflow;
  return PyLong_CheckExact(value) && (*out = PyLong_AsLongLongAndOverflow(value, &overflow)) > 0;
}

/* One translation unit, so that the compiler can lay the common path out in a row. */
#include "views.h"
#include "streams.h"
#include "wrappers.h"
#include "loaded.h"

/* ---- Kernel: finds the device, the stream and the Loaded ------------------------------------------------------- */

enum { CACHED_DEVICES = 16 };

typedef struct {
  PyObject_HEAD
  PyObject *backend; /* The one that the next fields belong to. */
  int memory;
  PyObject *plan; /* For the last call that had a struct by field; see records.h. */
  PyObject *functions[CACHED_DEVICES];
} Kernel;

static int kernel_traverse(Kernel *k, visitproc visit, void *arg) {
  Py_VISIT(k->backend);
  Py_VISIT(k->plan);
  for (int i = 0; i < CACHED_DEVICES; i++) Py_VISIT(k->functions[i]);
  return 0;
}

static int kernel_clear(Kernel *k) {
  Py_CLEAR(k->backend);
  Py_CLEAR(k->plan);
  for (int i = 0; i < CACHED_DEVICES; i++) Py_CLEAR(k->functions[i]);
  return 0;
}

static void kernel_dealloc(Kernel *k) {
  PyObject_GC_UnTrack(k);
  kernel_clear(k);
  Py_TYPE(k)->tp_free(k);
}

RARE static int adopt(Kernel *k, PyObject *backend) {
  uintptr_t memory;
  if (take_integer(PyObject_GetAttr(backend, names.memory), &memory)) return -1;
  kernel_clear(k);
  Py_XSETREF(k->backend, Py_NewRef(backend));
  return k->memory = (int)memory;
}

/* Python code may run meanwhile, in a thread with another backend, so the cache's owner is checked at each use. */
RARE static Loaded *load(Kernel *k, PyObject *backend, int device) {
  bool cached = device >= 0 && device < CACHED_DEVICES;
  PyObject *ordinal = PyLong_FromLong(device);
  PyObject *function = ordinal ? CALL(k, _load, backend, ordinal) : NULL;
  Py_XDECREF(ordinal);
  if (function && !PyObject_TypeCheck(function, &LoadedType)) {
    Py_DECREF(function);
    return (Loaded *)PyErr_Format(PyExc_SystemError, "_load() returned no Loaded");
  }
  if (function && cached && k->backend == backend) Py_XSETREF(k->functions[device], Py_NewRef(function));
  return (Loaded *)function;
}

RARE static int keep_alive(PyObject *keep, PyObject *const *args, const View *views, Py_ssize_t count) {
  for (Py_ssize_t i = 0; i < count; i++)
    if (PyList_Append(keep, args[i]) || (views[i].owner && PyList_Append(keep, views[i].owner))) return -1;
  return 0;
}

/* An array of no framework that we know may be freed, and its memory used again, as soon as it is dropped. */
RARE static int hold_until_done(PyObject *backend, int device, void *stream, const View *views, Py_ssize_t count) {
  PyObject *held = PyList_New(0);
  for (const View *v = views; held && v < views + count; v++)
    if (v->deferred && v->is.memory == DL_CUDA && PyList_Append(held, v->owner)) Py_CLEAR(held);
  return tell(hooks, names.hold, "(OiNN)", backend, device, PyLong_FromVoidPtr(stream), held);
}

/* A deferred array is described only once the stream is known, which may depend on the device. */
RARE static int device_of_deferred(const View *v, int *device) {
  uintptr_t ordinal;
  if (take_integer(CALL(hooks, device_of_array, v->array), &ordinal)) return -1;
  *device = (int)ordinal;
  return 0;
}

/* Views the arguments, and finds the device and the stream, for a launch or a sequence. */
static inline __attribute__((always_inline)) int place_arguments(PyObject *callee, const Config *c, PyObject *const *args,
    Py_ssize_t count, View *views, PyObject *backend, int memory, PyObject *scope, int *found, Stream *stream,
    bool *any_deferred, bool *has_record) {
  int device = c->device;
  for (Py_ssize_t i = 0; i < count; i++) {
    View *v = &views[i];
    int status = view(callee, i, args[i], v);
    if (UNLIKELY(status == IS_RECORD && has_record)) *has_record = true;
    if (UNLIKELY(status < 0 || (status && has_record))) return -1;
    *any_deferred |= v->deferred;
    if (device >= 0 || !v->method) continue;
    if (!v->deferred) device = v->is.memory == memory ? v->is.device : -1;
    else if (memory == DL_CUDA && device_of_deferred(v, &device)) return -1;
  }

  if (preferred_stream(callee, c->stream, scope, views, count, stream)) return -1;
  if (UNLIKELY(device < 0) && (device = stream->device) < 0) {
    uintptr_t current; /* -1 if there is no GPU, which a host function may do without. */
    if (take_integer(CALL(hooks, current_ordinal, backend), &current)) return -1;
    device = (int)current;
  }
  if (memory == DL_CUDA && device >= 0 && settle_stream(callee, backend, scope, device, stream)) return -1;

  for (Py_ssize_t i = 0; i < count; i++) {
    View *v = &views[i];
    if (UNLIKELY(v->deferred) && describe(callee, i, stream->handle, v)) return -1;
    if (UNLIKELY(v->method && v->is.memory != memory) && !c->host) { /* For a host function, its signature decides. */
      tell(callee, names._misplaced, "(nii)", i, v->is.memory, memory);
      return -1;
    }
  }
  if (UNLIKELY(stream->device >= 0 && stream->device != device)) {
    tell(callee, names._stream_elsewhere, "(ii)", stream->device, device);
    return -1;
  }
  *found = device;
  return 0;
}

static PyObject *launch_with(Kernel *k, const Config *c, PyObject *const *args, Py_ssize_t count, View *views,
                             PyObject *backend, PyObject *scope, bool *has_record) {
  int memory = k->backend == backend ? k->memory : adopt(k, backend), device;
  Stream stream;
  bool any_deferred = false;
  if (memory < 0 || place_arguments((PyObject *)k, c, args, count, views, backend, memory, scope, &device, &stream, &any_deferred, has_record))
    return NULL;

  bool cached = device >= 0 && device < CACHED_DEVICES && k->backend == backend && k->functions[device];
  Loaded *f = cached ? (Loaded *)Py_NewRef(k->functions[device]) : load(k, backend, device);
  PyObject *result = f ? loaded_call(f, c, device, stream.handle, args, count, views) : NULL;
  Py_XDECREF(f);
  if (!result) return NULL;
  int status = 0;
  if (UNLIKELY(kept_by(scope))) status = keep_alive(kept_by(scope), args, views, count);
  if (UNLIKELY(any_deferred) && memory == DL_CUDA && !status) status = hold_until_done(backend, device, stream.handle, views, count);
  if (status) Py_CLEAR(result);
  return result;
}

/* With `has_record`, it stops at a dict or the like, sets that, and gives null with no exception. */
static PyObject *launch_flat(Kernel *k, const Config *c, PyObject *const *args, Py_ssize_t count, PyObject *backend,
                             bool *has_record) {
  if (UNLIKELY(count > MAX_ARGUMENTS)) {
    tell(k, names._bad_call, "(s)", "takes at most 4,096 arguments");
    return NULL;
  }
  View *views = alloca((count + 1) * sizeof(View));
  for (View *v = views; v < views + count; v++) {
    v->method = NULL;
    v->wrapper = PLAIN;
    v->deferred = false;
    v->owner = NULL;
  }
  PyObject *scope = context_value(stream_scope);
  PyObject *result = scope ? launch_with(k, c, args, count, views, backend, own_scope(scope), has_record) : NULL;
  for (Py_ssize_t i = 0; i < count; i++) Py_XDECREF(views[i].owner);
  Py_XDECREF(scope);
  return result;
}

#include "records.h"

static PyObject *launch(Kernel *k, const Config *c, PyObject *const *args, Py_ssize_t count) {
  PyObject *backend = active_backend(), *result = NULL;
  if (!backend) return NULL;
  bool was_planned = false, has_record = false;
  if (k->plan && k->backend == backend) result = launch_by_plan(k->plan, c, args, count, backend, &was_planned);
  if (!was_planned) result = launch_flat(k, c, args, count, backend, &has_record);
  if (UNLIKELY(has_record)) result = launch_after_planning(k, c, args, count, backend);
  Py_DECREF(backend);
  return result;
}

#include "callables.h"
#include "table.h"
#include "keys.h"
#include "dispatch.h"
#include "tape.h"
#include "sequence.h"
#include "items.h"
#include "reading.h"
#include "replay.h"

/* ---- The module --------------------------------------------------------------------------------------------------- */

static PyObject *connect(PyObject *Py_UNUSED(module), PyObject *args) {
  if (!PyArg_ParseTuple(args, "OO!O!YO!", &hooks, &PyContextVar_Type, &backend_override, &PyContextVar_Type, &stream_scope,
                        &contexts_in_use, &PyType_Type, &stream_type))
    return NULL;
  Py_INCREF(args); /* Keeps them for good. */
  Py_RETURN_NONE;
}

static PyObject *settings_of(PyObject *Py_UNUSED(module), PyObject *args) {
  Configured *self;
  if (!PyArg_ParseTuple(args, "O!", &ConfiguredType, &self)) return NULL;
  const Config *c = &self->config;
  return Py_BuildValue("NOi", config_tuple(c), c->stream ? c->stream : Py_None, c->device);
}

/* Makes a kernel's next launch ask Python for its Loaded again. */
static PyObject *forget(PyObject *Py_UNUSED(module), PyObject *k) {
  if (!PyObject_TypeCheck(k, &KernelType) && !PyObject_TypeCheck(k, &HostFunctionType))
    return PyErr_Format(PyExc_TypeError, "forget() takes a kernel or a host function");
  kernel_clear((Kernel *)k);
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"pointer", pointer, METH_O,
     "pointer(array_or_address, /)\n--\n\n"
     "The address of an array's first item, whatever its type and strides; or a raw address, as an integer.\n\n"
     "An array is still checked for its device and for being writable, and still brings its framework's stream."},
    {"strided", strided, METH_O,
     "strided(array, /)\n--\n\n"
     "An array that need not be contiguous, for a kernel that takes its strides. Every other check holds."},
    {"dispatch", dispatch, METH_VARARGS, NULL},
    {"record", record, METH_VARARGS, NULL},
    {"define_items", define_items, METH_VARARGS, NULL},
    {"connect", connect, METH_VARARGS, NULL},
    {"settings_of", settings_of, METH_VARARGS, NULL},
    {"forget", forget, METH_O, NULL},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "warpkiln.native._native", NULL, -1, methods};

PyMODINIT_FUNC PyInit__native(void) {
#define INTERN(name) if (!(names.name = PyUnicode_InternFromString(#name))) return NULL;
  NAMES(INTERN)
  if (!(kinds = PyDict_New()) || !(dtype_keys = PyDict_New()) || !(dtype_numbers = PyDict_New())) return NULL;
  ambient.modules = Py_NewRef(PyImport_GetModuleDict());
  PyObject *module = PyModule_Create(&definition);
  if (module && (PyModule_AddType(module, &LoadedType) || PyModule_AddType(module, &KernelType) ||
                 PyModule_AddType(module, &ConfiguredType) || PyModule_AddType(module, &ReplayType) ||
                 PyModule_AddType(module, &HostFunctionType) || PyModule_AddType(module, &PointerType) ||
                 PyModule_AddType(module, &StridedType) || PyModule_AddType(module, &TensorMapType) ||
                 PyModule_AddType(module, &DispatcherType) || PyModule_AddType(module, &ItemType) || add_dlpack(module)))
    Py_CLEAR(module);
  return module;
}
