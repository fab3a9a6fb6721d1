/* Reads and makes DLPack capsules. A capsule's deleter may run on any thread, or with an exception pending,
 * which a ctypes callback cannot bear. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "abi.h"

static PyObject *tuple_of(const int64_t *values, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *item = PyLong_FromLongLong(values[i]);
    if (!item) Py_CLEAR(tuple);
    else PyTuple_SET_ITEM(tuple, i, item);
  }
  return tuple;
}

/* The capsule is not consumed, so it keeps the array alive for as long as the caller keeps it. */
static PyObject *read_capsule(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const DLTensor *t;
  unsigned long long flags = 0;
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    const DLVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed->major != 1) return PyErr_Format(PyExc_BufferError, "DLPack %u is too new", managed->major);
    t = &managed->tensor;
    flags = managed->flags;
  } else if (PyCapsule_IsValid(capsule, "dltensor")) {
    t = PyCapsule_GetPointer(capsule, "dltensor");
  } else {
    return PyErr_Format(PyExc_BufferError, "__dlpack__ returned no DLPack capsule");
  }
  /* Two floats would otherwise pass for a double. Lanes narrower than a byte have types of their own. */
  if (t->lanes != 1 && t->bits % 8 == 0)
    return PyErr_Format(PyExc_BufferError, "its items are vectors of %d lanes; view it as scalars", (int)t->lanes);
  /* What a kernel writes to a copy never reaches the array. */
  return Py_BuildValue("KiiiiNNO", (unsigned long long)((uintptr_t)t->data + t->byte_offset), t->device_type,
                       t->device_id, t->code, t->bits * t->lanes, tuple_of(t->shape, t->ndim),
                       t->strides ? tuple_of(t->strides, t->ndim) : Py_NewRef(Py_None),
                       flags & (DL_READ_ONLY | DL_IS_COPIED) ? Py_True : Py_False);
}

static void release(void *managed, PyObject *owner) {
  if (Py_IsInitialized()) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(owner);
    PyGILState_Release(state);
  }
  free(managed);
}

static void delete_managed(DLManaged *managed) { release(managed, managed->owner); }
static void delete_versioned(DLVersioned *managed) { release(managed, managed->owner); }

/* A consumer renames the capsule, and then calls the deleter itself. */
static void destroy_capsule(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor")) delete_managed(PyCapsule_GetPointer(capsule, "dltensor"));
  else if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
    delete_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
}

static PyObject *make_capsule(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *owner, *shape;
  unsigned long long address;
  DLTensor t = {.lanes = 1};
  int versioned, readonly;
  if (!PyArg_ParseTuple(args, "OKiibbO!pp", &owner, &address, &t.device_type, &t.device_id, &t.code, &t.bits,
                        &PyTuple_Type, &shape, &readonly, &versioned))
    return NULL;
  t.data = (void *)(uintptr_t)address;
  t.ndim = (int32_t)PyTuple_GET_SIZE(shape);
  void *managed = malloc(sizeof(DLVersioned) + 2 * t.ndim * sizeof(int64_t));
  if (!managed) return PyErr_NoMemory();
  t.shape = (int64_t *)((DLVersioned *)managed + 1);
  t.strides = t.shape + t.ndim;
  for (int64_t i = t.ndim - 1, stride = 1; i >= 0; stride *= t.shape[i--]) {
    t.shape[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, i));
    t.strides[i] = stride;
  }
  if (versioned) *(DLVersioned *)managed = (DLVersioned){1, 1, owner, delete_versioned, readonly ? DL_READ_ONLY : 0, t};
  else *(DLManaged *)managed = (DLManaged){t, owner, delete_managed};
  PyObject *capsule =
      PyErr_Occurred() ? NULL : PyCapsule_New(managed, versioned ? "dltensor_versioned" : "dltensor", destroy_capsule);
  if (capsule) Py_INCREF(owner);
  else free(managed);
  return capsule;
}

/* The address of an exchange table that the launcher can use, or 0. */
static PyObject *exchange_table(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const char *name = "dlpack_exchange_api";
  DLExchange *table = PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
  while (table && table->major != 1) table = table->previous;
  return PyLong_FromVoidPtr(table && table->view && table->current_stream ? table : NULL);
}

static PyMethodDef methods[] = {
    {"read_capsule", read_capsule, METH_O, NULL},
    {"make_capsule", make_capsule, METH_VARARGS, NULL},
    {"exchange_table", exchange_table, METH_O, NULL},
    {NULL},
};

__attribute__((visibility("hidden"))) int add_dlpack(PyObject *module) { return PyModule_AddFunctions(module, methods); }
