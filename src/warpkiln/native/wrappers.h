/* What goes in an array's place: wk.pointer, wk.strided and the base of TensorMap. It is a part of launcher.c.
 * They are made for each launch, so making them is in C too. */

static void wrapper_dealloc(Wrapper *self) {
  Py_XDECREF(self->target);
  Py_TYPE(self)->tp_free(self);
}

static PyObject *wrapper_repr(Wrapper *self) { return CALL(hooks, wrapper_repr, self); }

#define WRAPPER_TYPE(name, doc)                                                                                       \
  {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "warpkiln." name, .tp_doc = doc, .tp_basicsize = sizeof(Wrapper),         \
   .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, .tp_dealloc = (destructor)wrapper_dealloc,     \
   .tp_repr = (reprfunc)wrapper_repr,                                                                                 \
   .tp_members = (PyMemberDef[]){{"target", T_OBJECT, offsetof(Wrapper, target), READONLY}, {NULL}}}
static PyTypeObject PointerType = WRAPPER_TYPE("Pointer", "What wk.pointer returns.");
static PyTypeObject StridedType = WRAPPER_TYPE("Strided", "What wk.strided returns.");

/* For anything but an array, `hook` gives what to wrap instead, or raises. */
static PyObject *wrap(PyTypeObject *type, PyObject *hook, PyObject *object) {
  const Method *method = method_for(Py_TYPE(object));
  if (!method) return NULL;
  bool is_array = method->kind != PLAIN && method->kind < RECORD;
  bool is_address = type == &PointerType && PyLong_CheckExact(object) && PyLong_AsSsize_t(object) >= 0;
  if (!is_array && !is_address) PyErr_Clear();
  PyObject *target = is_array || is_address ? Py_NewRef(object) : PyObject_CallMethodOneArg(hooks, hook, object);
  Wrapper *self = target ? PyObject_New(Wrapper, type) : NULL;
  if (self) self->target = target;
  else Py_XDECREF(target);
  return (PyObject *)self;
}

static PyObject *pointer(PyObject *Py_UNUSED(module), PyObject *object) { return wrap(&PointerType, names.raw_address, object); }
static PyObject *strided(PyObject *Py_UNUSED(module), PyObject *object) { return wrap(&StridedType, names.no_array, object); }

/* ---- Tensor maps -------------------------------------------------------------------------------------------------- */

enum { MAP_BYTES = 128, MAP_AXES = 5 };

typedef struct {
  PyObject_HEAD
  PyObject *target;
  unsigned long long address;
  char encoded[MAP_BYTES];
} TensorMap;

static int map_traverse(TensorMap *self, visitproc visit, void *arg) {
  Py_VISIT(self->target);
  return 0;
}

static void map_dealloc(TensorMap *self) {
  PyObject_GC_UnTrack(self);
  wrapper_dealloc((Wrapper *)self);
}

static PyObject *map_bytes(TensorMap *self, PyObject *Py_UNUSED(unused)) { return PyBytes_FromStringAndSize(self->encoded, MAP_BYTES); }

/* _set(array, address, encoded) takes a map that Python has made. */
static PyObject *map_set(TensorMap *self, PyObject *args) {
  PyObject *array, *encoded;
  if (!PyArg_ParseTuple(args, "OKS", &array, &self->address, &encoded)) return NULL;
  if (self->target) return PyErr_Format(PyExc_TypeError, "a TensorMap cannot be changed");
  memcpy(self->encoded, PyBytes_AS_STRING(encoded), Py_MIN(PyBytes_GET_SIZE(encoded), MAP_BYTES));
  self->target = Py_NewRef(array);
  Py_RETURN_NONE;
}

/* CUtensorMapDataType, or -1. Whatever is no float that the hardware knows is copied as integers of its size. */
static int map_element(unsigned long key) {
  int code = key & 0xFF, bits = (int)(key >> 8);
  if (code == DL_FLOAT) return bits == 16 ? 6 : bits == 32 ? 7 : bits == 64 ? 8 : -1;
  if (code == DL_BFLOAT) return 9;
  return bits == 8 ? 0 : bits == 16 ? 1 : bits == 32 ? 2 + (code == DL_INT) : bits == 64 ? 4 + (code == DL_INT) : -1;
}

/* The place of an exact int among 0 and three powers of two from `first` up, or -1. */
static int map_choice(PyObject *value, long first) {
  int overflow;
  long bytes = PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
  return !bytes ? 0 : bytes == first ? 1 : bytes == 2 * first ? 2 : bytes == 4 * first ? 3 : -1;
}

typedef int Encode(void *map, int element, uint32_t axes, uintptr_t address, const uint64_t *shape, const uint64_t *strides,
                   const uint32_t *box, const uint32_t *steps, int interleave, int swizzle, int promotion, int fill);

static Encode *map_encoder(int device) {
  static struct { PyObject *backend; int device; uintptr_t address; } last;
  PyObject *backend = active_backend();
  if (backend && (backend != last.backend || device != last.device)) {
    uintptr_t address = 0;
    if (take_integer(PyObject_CallMethod(backend, "tensor_map_encoder", "i", device), &address)) Py_CLEAR(backend);
    last.device = device;
    last.address = address;
    Py_XSETREF(last.backend, Py_XNewRef(backend));
  }
  Py_XDECREF(backend);
  return backend ? (Encode *)last.address : NULL;
}

/* _encode(array, box, swizzle, l2_promotion, fill_nan) is False for whatever is rare or wrong. */
static PyObject *map_encode(TensorMap *self, PyObject *const *args, Py_ssize_t count) {
  if (count != 5 || self->target) return PyErr_Format(PyExc_TypeError, "a TensorMap cannot be changed");
  const Method *method = method_for(Py_TYPE(args[0]));
  View v;
  Layout layout;
  if (!method || !view_with_layout(method, args[0], &v, &layout)) return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
  int axes = layout.axes, element = map_element(v.is.key), swizzle = map_choice(args[2], 32), promotion = map_choice(args[3], 64);
  if (v.is.memory != DL_CUDA || axes < 1 || axes > MAP_AXES || !PyTuple_CheckExact(args[1]) || PyTuple_GET_SIZE(args[1]) != axes ||
      element < 0 || swizzle < 0 || promotion < 0 || !PyBool_Check(args[4]) || (args[4] == Py_True && element < 6))
    Py_RETURN_FALSE;

  uint64_t shape[MAP_AXES], strides[MAP_AXES] = {16}, size = v.is.key >> 11;
  uint32_t box[MAP_AXES], steps[MAP_AXES] = {1, 1, 1, 1, 1};
  for (int inner = 0, axis = axes - 1; axis >= 0; inner++, axis--) {
    long long side;
    int64_t extent = layout.shape[axis], stride = layout.strides[axis];
    if (!positive(PyTuple_GET_ITEM(args[1], axis), &side) || side > 256 || extent < 1) Py_RETURN_FALSE;
    if (extent > 1 && (inner ? stride < 0 : stride != (int64_t)size)) Py_RETURN_FALSE;
    shape[inner] = extent;
    box[inner] = (uint32_t)side;
    if (inner) strides[inner - 1] = extent > 1 ? stride : 16; /* Libraries put anything on an axis of one item. */
  }
  if (box[0] * size % 16 || (swizzle && box[0] * size > 16u << swizzle)) Py_RETURN_FALSE;

  Encode *encode = map_encoder(v.is.device);
  if (!encode) return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
  _Alignas(64) char encoded[MAP_BYTES];
  if (encode(encoded, element, axes, v.is.address, shape, strides, box, steps, 0, swizzle, promotion, args[4] == Py_True))
    Py_RETURN_FALSE;
  memcpy(self->encoded, encoded, MAP_BYTES);
  self->address = v.is.address;
  self->target = Py_NewRef(args[0]);
  Py_RETURN_TRUE;
}

static PyTypeObject TensorMapType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "warpkiln.native._native.TensorMap",
    .tp_basicsize = sizeof(TensorMap),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_traverse = (traverseproc)map_traverse,
    .tp_dealloc = (destructor)map_dealloc,
    .tp_members = (PyMemberDef[]){{"target", T_OBJECT, offsetof(TensorMap, target), READONLY},
                                  {"address", T_ULONGLONG, offsetof(TensorMap, address), READONLY},
                                  {NULL}},
    .tp_methods = (PyMethodDef[]){{"__bytes__", (PyCFunction)map_bytes, METH_NOARGS},
                                  {"_set", (PyCFunction)map_set, METH_VARARGS},
                                  {"_encode", (PyCFunction)(void (*)(void))map_encode, METH_FASTCALL},
                                  {NULL}},
};
