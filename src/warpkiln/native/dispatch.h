/* The quick path of a tuned call: from arguments that look like earlier ones to the kernel that was configured then.
 * It is a part of launcher.c.
 *
 * Arguments look alike if they agree in everything that `make` and `key` may depend on: the values of scalars, and the
 * type, shape, strides, device and alignment of arrays. Those functions are the user's own Python, so unlike an
 * algorithm's layout they cannot be traced, and no number is a slot.
 * This file launches nothing and checks nothing: the configured kernel does both. tuning/tuned.py has the rest. */

enum { DISPATCH_BITS = 12, TOLD_ALIGNMENT = 256 };

typedef struct {
  PyObject_HEAD
  Table known;
} Dispatcher;

RARE static int spell_in_python(Dispatcher *self, Key *key, PyObject *value) {
  PyObject *bytes = CALL(self, _appearance, value);
  if (!bytes) return -1;
  if (PyBytes_Check(bytes)) spell_bytes(key, 'p', PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
  else spoil(key);
  Py_DECREF(bytes);
  return 0;
}

static int spell_argument(Dispatcher *self, Key *key, PyObject *value) {
  if (spell_constant(key, value)) return 0;
  const Method *method = method_for(Py_TYPE(value));
  View v;
  Layout layout;
  if (!method || !view_with_layout(method, value, &v, &layout)) return PyErr_Occurred() ? -1 : spell_in_python(self, key, value);
  if (spell_array(key, &v, layout.axes)) return -1;
  uintptr_t address = v.is.address | TOLD_ALIGNMENT;
  spell(key, address & -address);
  for (int i = 0; i < layout.axes; i++) spell(key, layout.shape[i]), spell(key, layout.strides[i]);
  return 0;
}

/* `_resolve` gives the configured kernel, and whether it may serve other arguments that look the same. */
RARE static PyObject *resolve(Dispatcher *self, PyObject *arguments, const Key *key) {
  PyObject *answer = CALL(self, _resolve, arguments);
  if (!answer) return NULL;
  PyObject *kernel = Py_NewRef(PyTuple_GET_ITEM(answer, 0));
  bool lasts = is_whole(key) && PyTuple_GET_ITEM(answer, 1) == Py_True;
  Py_DECREF(answer);
  self->known.bits = DISPATCH_BITS;
  if (lasts && table_set(&self->known, key->words, key->count, kernel)) Py_CLEAR(kernel);
  return kernel;
}

static PyObject *configured_for(Dispatcher *self, PyObject *arguments) {
  PyObject *backend = context_value(backend_override);
  if (!backend) return NULL;
  Key key;
  key.count = 0;
  spell(&key, (intptr_t)backend); /* The tuner's results keep each backend alive. */
  Py_DECREF(backend);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arguments); i++)
    if (spell_argument(self, &key, PyTuple_GET_ITEM(arguments, i))) return NULL;
  PyObject *kernel = is_whole(&key) ? table_get(&self->known, key.words, key.count) : NULL;
  return kernel ? Py_NewRef(kernel) : resolve(self, arguments, &key);
}

static PyObject *dispatcher_call(Dispatcher *self, PyObject *arguments, PyObject *keywords) {
  PyObject *kernel = configured_for(self, arguments);
  PyObject *result = kernel ? PyObject_Call(kernel, arguments, keywords) : NULL;
  Py_XDECREF(kernel);
  return result;
}

static int dispatcher_traverse(Dispatcher *self, visitproc visit, void *arg) { return table_traverse(&self->known, visit, arg); }

static int dispatcher_clear(Dispatcher *self) {
  table_clear(&self->known);
  return 0;
}

static void dispatcher_dealloc(Dispatcher *self) {
  PyObject_GC_UnTrack(self);
  dispatcher_clear(self);
  Py_TYPE(self)->tp_free(self);
}

static PyTypeObject DispatcherType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "warpkiln.native._native.Dispatcher",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_call = (ternaryfunc)dispatcher_call,
    .tp_traverse = (traverseproc)dispatcher_traverse,
    .tp_clear = (inquiry)dispatcher_clear,
    .tp_dealloc = (destructor)dispatcher_dealloc,
};

/* dispatch(tuned, *arguments) gives the configured kernel that a call would launch. */
static PyObject *dispatch(PyObject *Py_UNUSED(module), PyObject *args) {
  if (!PyTuple_GET_SIZE(args) || !PyObject_TypeCheck(PyTuple_GET_ITEM(args, 0), &DispatcherType))
    return PyErr_Format(PyExc_TypeError, "dispatch() takes a tuned kernel first");
  PyObject *arguments = PyTuple_GetSlice(args, 1, PyTuple_GET_SIZE(args));
  PyObject *kernel = arguments ? configured_for((Dispatcher *)PyTuple_GET_ITEM(args, 0), arguments) : NULL;
  Py_XDECREF(arguments);
  return kernel;
}
