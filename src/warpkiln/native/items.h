/* Item, the stand-in that a user's Python function is called with. It is a part of launcher.c.
 *
 * Each operation on an item makes a new one, which is a step of the recording. The function runs at every call of the
 * algorithm, so whatever it reads is never stale, and that is why the operators are written in C. The subclass in
 * algorithms/calls/functions/items.py has the rest. */

typedef struct Recording Recording;

typedef struct {
  PyObject_HEAD
  Recording *recording; /* Null once the function has returned. */
  Py_ssize_t index;     /* Among the steps. */
  PyObject *op, *operands, *detail;
} Item;

struct Recording {
  PyObject *steps; /* A list of the items. */
  int (*note)(Recording *, Item *);
  PyObject *(*type_of)(Recording *, Item *);
};

#define ITEM_OPERATORS(X)                                                                                              \
  X(add) X(subtract) X(multiply) X(true_divide) X(floor_divide) X(remainder) X(lshift) X(rshift) X(and) X(xor) X(or)
#define OPERATOR_NUMBER(name) OP_##name,
/* define_items() is given an op for each, in this order. The comparisons are in the order of Py_LT to Py_GE. */
enum { OP_INPUT, OP_TUPLE, OP_RESULT, ITEM_OPERATORS(OPERATOR_NUMBER) OP_POWER, OP_NEGATIVE, OP_POSITIVE, OP_ABSOLUTE,
       OP_INVERT, OP_COMPARE, OP_COUNT = OP_COMPARE + 6 };

static PyTypeObject ItemType, *item_class;
static PyObject *item_ops;

static inline bool is_item(PyObject *value) { return Py_TYPE(value) == item_class; }

/* Takes over `operands`. Without a `recording`, it is that of the items among them. */
static PyObject *add_step(Recording *recording, PyObject *op, PyObject *operands, PyObject *detail) {
  if (!operands) return NULL;
  bool is_stray = false;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(operands); i++) {
    Item *operand = (Item *)PyTuple_GET_ITEM(operands, i);
    if (!is_item((PyObject *)operand)) continue;
    if (!recording) recording = operand->recording;
    is_stray |= !operand->recording || operand->recording != recording;
  }
  if (UNLIKELY(is_stray || !recording)) {
    Py_DECREF(operands);
    return PyObject_CallMethod((PyObject *)item_class, "_stray", NULL);
  }
  Item *item = (Item *)item_class->tp_alloc(item_class, 0);
  if (!item) {
    Py_DECREF(operands);
    return NULL;
  }
  item->index = PyList_GET_SIZE(recording->steps);
  item->op = Py_NewRef(op);
  item->operands = operands;
  item->detail = Py_NewRef(detail);
  if (PyList_Append(recording->steps, (PyObject *)item) || (recording->note && recording->note(recording, item))) {
    Py_DECREF(item);
    return NULL;
  }
  item->recording = recording;
  return (PyObject *)item;
}

static inline PyObject *add_operator(int number, PyObject *operands) {
  return add_step(NULL, PyTuple_GET_ITEM(item_ops, number), operands, Py_None);
}

/* What the function returned, with a step for each tuple in it. */
static PyObject *as_operand(Recording *recording, PyObject *value) {
  if (!PyTuple_Check(value)) return Py_NewRef(value);
  if (Py_EnterRecursiveCall(" in a function's result")) return NULL;
  PyObject *operands = PyTuple_New(PyTuple_GET_SIZE(value));
  for (Py_ssize_t i = 0; operands && i < PyTuple_GET_SIZE(value); i++) {
    PyObject *operand = as_operand(recording, PyTuple_GET_ITEM(value, i));
    if (operand) PyTuple_SET_ITEM(operands, i, operand);
    else Py_CLEAR(operands);
  }
  Py_LeaveRecursiveCall();
  return add_step(recording, PyTuple_GET_ITEM(item_ops, OP_TUPLE), operands, Py_None);
}

/* Calls the function, with an item for each of the arguments that is null. Gives the steps, of which the last is the result. */
static PyObject *record_call(Recording *recording, PyObject *function, PyObject *const *arguments, Py_ssize_t count) {
  if (!item_class) return PyErr_Format(PyExc_SystemError, "define_items() has not run");
  if (!(recording->steps = PyList_New(0))) return NULL;
  PyObject *given[count + 1], *result = NULL;
  Py_ssize_t made = 0;
  for (; made < count; made++) {
    given[made] = arguments[made] ? Py_NewRef(arguments[made])
                                  : add_step(recording, PyTuple_GET_ITEM(item_ops, OP_INPUT), PyTuple_New(0), Py_None);
    if (!given[made]) break;
  }
  PyObject *returned = made == count ? PyObject_Vectorcall(function, given, count, NULL) : NULL;
  PyObject *operand = returned ? as_operand(recording, returned) : NULL;
  if (operand) result = add_step(recording, PyTuple_GET_ITEM(item_ops, OP_RESULT), PyTuple_Pack(1, operand), Py_None);
  while (made--) Py_DECREF(given[made]);
  Py_XDECREF(returned);
  Py_XDECREF(operand);
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(recording->steps); i++) ((Item *)PyList_GET_ITEM(recording->steps, i))->recording = NULL;
  if (!result) Py_CLEAR(recording->steps);
  Py_XDECREF(result);
  return recording->steps;
}

#define BINARY_OPERATOR(name) \
  static PyObject *item_##name(PyObject *a, PyObject *b) { return add_operator(OP_##name, PyTuple_Pack(2, a, b)); }
ITEM_OPERATORS(BINARY_OPERATOR)
static PyObject *item_negative(PyObject *a) { return add_operator(OP_NEGATIVE, PyTuple_Pack(1, a)); }
static PyObject *item_positive(PyObject *a) { return add_operator(OP_POSITIVE, PyTuple_Pack(1, a)); }
static PyObject *item_absolute(PyObject *a) { return add_operator(OP_ABSOLUTE, PyTuple_Pack(1, a)); }
static PyObject *item_invert(PyObject *a) { return add_operator(OP_INVERT, PyTuple_Pack(1, a)); }
static PyObject *item_compare(PyObject *a, PyObject *b, int how) { return add_operator(OP_COMPARE + how, PyTuple_Pack(2, a, b)); }

static PyObject *item_power(PyObject *a, PyObject *b, PyObject *modulus) {
  return modulus == Py_None ? add_operator(OP_POWER, PyTuple_Pack(2, a, b)) : Py_NewRef(Py_NotImplemented);
}

/* __array_ufunc__(ufunc, method, *inputs, **keywords). Any but the plainest call goes to _ufunc, in Python. */
static PyObject *item_ufunc(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  static Attribute nout;
  uintptr_t results = 0;
  bool is_plain = count > 2 && !keywords && PyUnicode_Check(args[1]) && !PyUnicode_CompareWithASCIIString(args[1], "__call__");
  if (is_plain && take_integer(attribute(&nout, args[0], names.nout), &results)) return NULL;
  if (results == 1) return add_step(NULL, args[0], tuple_from(args + 2, count - 2), Py_None);
  PyObject *method = PyObject_GetAttr(self, names._ufunc);
  PyObject *result = method ? PyObject_Vectorcall(method, args, count, keywords) : NULL;
  Py_XDECREF(method);
  return result;
}

/* _step(op, detail, *operands), in this item's recording. */
static PyObject *item_step(Item *self, PyObject *const *args, Py_ssize_t count) {
  if (count < 2) return PyErr_Format(PyExc_TypeError, "_step() takes an op and a detail");
  return add_step(self->recording, args[0], tuple_from(args + 2, count - 2), args[1]);
}

static PyObject *item_dtype(Item *self, void *Py_UNUSED(closure)) {
  if (!self->recording) return PyObject_CallMethod((PyObject *)item_class, "_stray", NULL);
  return self->recording->type_of(self->recording, self);
}

static void item_dealloc(Item *self) {
  Py_XDECREF(self->op);
  Py_XDECREF(self->operands);
  Py_XDECREF(self->detail);
  Py_TYPE(self)->tp_free(self);
}

#define OPERATOR_SLOT(name) .nb_##name = item_##name,
static PyTypeObject ItemType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "warpkiln.native._native.Item",
    .tp_basicsize = sizeof(Item),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = (destructor)item_dealloc,
    .tp_richcompare = item_compare,
    .tp_as_number = &(PyNumberMethods){ITEM_OPERATORS(OPERATOR_SLOT) OPERATOR_SLOT(power) OPERATOR_SLOT(negative)
                                           OPERATOR_SLOT(positive) OPERATOR_SLOT(absolute) OPERATOR_SLOT(invert)},
    .tp_methods = (PyMethodDef[]){{"__array_ufunc__", (PyCFunction)(void (*)(void))item_ufunc, METH_FASTCALL | METH_KEYWORDS},
                                  {"_step", (PyCFunction)(void (*)(void))item_step, METH_FASTCALL},
                                  {NULL}},
    .tp_getset = (PyGetSetDef[]){{"dtype", (getter)item_dtype}, {NULL}},
};

/* ---- For Python ----------------------------------------------------------------------------------------------------- */

/* Each step as (op, detail, operands, sources). A source is the index of the step that an operand is, or -1. */
RARE static PyObject *plain_steps(PyObject *steps) {
  PyObject *all = PyList_New(0);
  for (Py_ssize_t i = 0; all && i < PyList_GET_SIZE(steps); i++) {
    Item *item = (Item *)PyList_GET_ITEM(steps, i);
    PyObject *sources = PyTuple_New(PyTuple_GET_SIZE(item->operands));
    for (Py_ssize_t at = 0; sources && at < PyTuple_GET_SIZE(sources); at++) {
      PyObject *operand = PyTuple_GET_ITEM(item->operands, at);
      PyObject *source = PyLong_FromSsize_t(is_item(operand) ? ((Item *)operand)->index : -1);
      if (source) PyTuple_SET_ITEM(sources, at, source);
      else Py_CLEAR(sources);
    }
    PyObject *step = Py_BuildValue("OOON", item->op, item->detail, item->operands, sources);
    if (!step || PyList_Append(all, step)) Py_CLEAR(all);
    Py_XDECREF(step);
  }
  return all;
}

typedef struct {
  Recording recording;
  PyObject *typist;
} RecordingForPython;

static PyObject *ask_typist(Recording *recording, Item *item) {
  return PyObject_CallFunction(((RecordingForPython *)recording)->typist, "Nn", plain_steps(recording->steps), item->index);
}

/* record(function, arguments, typist): None among the arguments stands for an item. typist(steps, index) gives a type. */
static PyObject *record(PyObject *Py_UNUSED(module), PyObject *args) {
  RecordingForPython it = {{.type_of = ask_typist}};
  PyObject *function, *given;
  if (!PyArg_ParseTuple(args, "OO!O", &function, &PyTuple_Type, &given, &it.typist)) return NULL;
  PyObject *arguments[PyTuple_GET_SIZE(given) + 1];
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(given); i++)
    arguments[i] = PyTuple_GET_ITEM(given, i) == Py_None ? NULL : PyTuple_GET_ITEM(given, i);
  PyObject *steps = record_call(&it.recording, function, arguments, PyTuple_GET_SIZE(given));
  PyObject *plain = steps ? plain_steps(steps) : NULL;
  Py_XDECREF(steps);
  return plain;
}

static PyObject *define_items(PyObject *Py_UNUSED(module), PyObject *args) {
  PyTypeObject *type;
  PyObject *ops;
  if (!PyArg_ParseTuple(args, "O!O!", &PyType_Type, &type, &PyTuple_Type, &ops)) return NULL;
  if (!PyType_IsSubtype(type, &ItemType) || PyTuple_GET_SIZE(ops) != OP_COUNT)
    return PyErr_Format(PyExc_TypeError, "define_items() takes a subclass of Item and %d ops", OP_COUNT);
  Py_INCREF(args); /* Keeps them for good. */
  item_class = type;
  item_ops = ops;
  Py_RETURN_NONE;
}
