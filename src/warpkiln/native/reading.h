/* Reads the arguments of an algorithm's call. It is a part of launcher.c.
 *
 * Arrays' addresses, extents and strides, and the numbers that are data, go into slots. All else is spelt as a key. A
 * Python function is called, and its steps are read in the same way. */

/* A parameter's role. replay.Role has the same list. */
enum { TAKES_ARRAYS = 1, TAKES_NUMBERS = 2, TAKES_DEVICE_SCALARS = 4, FUNCTION_OF_ONE = 8, FUNCTION_OF_INPUTS = 16, FUNCTION_OF_TWO = 32 };
enum { TAKES_SCALARS = TAKES_NUMBERS | TAKES_DEVICE_SCALARS, TAKES_FUNCTIONS = FUNCTION_OF_ONE | FUNCTION_OF_INPUTS | FUNCTION_OF_TWO };
enum { MAX_FUNCTIONS = 4, MAX_NUMBERS = 128, MAX_SLOTS = MAX_NUMBERS + MAX_GIVEN * (2 * MAX_AXES + 1) };

/* Where an array or a number is among the arguments. */
typedef struct {
  Py_ssize_t position, index; /* -1 if it has a keyword, and -1 if it is not in a tuple or a step. */
  PyObject *keyword, *name;   /* The name is its key in a dict. */
  Item *step;                 /* Set if a function used it, as that step's operand `index`. */
} Place;

typedef struct Reading Reading;

typedef struct {
  Recording recording;
  Reading *reading;
  PyObject *function;
  Place place;
  int role;
} Function;

struct Reading {
  Key key;
  Run run;
  PyObject *callee, *args, *keywords;
  int memory, numbers, slot_count, function_count;
  Function functions[MAX_FUNCTIONS];
  Place of_arrays[MAX_GIVEN], of_numbers[MAX_NUMBERS];
  int axes[MAX_GIVEN];
  int64_t slots[MAX_SLOTS]; /* The numbers, and then each array's address, extents and strides. */
};

static int read_argument(Reading *r, PyObject *value, int role, Place place, int depth);

static inline bool is_array(const Method *method) { return method->kind != PLAIN && method->kind < RECORD; }

static int read_container(Reading *r, PyObject *value, int role, Place place, int depth) {
  PyObject *item;
  if (depth < 2 && (PyTuple_Check(value) || PyList_Check(value))) {
    spell_tag(&r->key, PyList_Check(value) ? '[' : '(', Py_SIZE(value));
    int inner = depth ? 0 : role & (TAKES_ARRAYS | TAKES_DEVICE_SCALARS); /* A struct's fields are no slots. */
    for (place.index = 0; place.index < Py_SIZE(value); place.index++)
      if (read_argument(r, PySequence_Fast_GET_ITEM(value, place.index), inner, place, depth + 1)) return -1;
  } else if (!depth && (PyDict_CheckExact(value) || PyODict_CheckExact(value))) {
    spell_tag(&r->key, '{', PyDict_GET_SIZE(value));
    for (Py_ssize_t at = 0; PyDict_Next(value, &at, &place.name, &item);) {
      if (!spell_constant(&r->key, place.name)) spoil(&r->key);
      if (read_argument(r, item, role & TAKES_SCALARS, place, 2)) return -1;
    }
  } else if (PyType_Check(value) || !strcmp(Py_TYPE(value)->tp_name, "torch.dtype") ||
             !strncmp(Py_TYPE(value)->tp_name, "numpy.dtype", 11)) {
    return spell_dtype(&r->key, value);
  } else {
    spoil(&r->key);
  }
  return 0;
}

static inline void add_array(Reading *r, PyObject *array, Place place) {
  if (r->run.given == MAX_GIVEN) {
    spoil(&r->key);
    return;
  }
  spell_tag(&r->key, 'a', 0);
  r->of_arrays[r->run.given] = place;
  r->run.arrays[r->run.given] = Py_NewRef(array);
  r->run.views[r->run.given] = (View){0};
  r->run.count = ++r->run.given;
}

/* An array where a scalar goes. One that kernels cannot reach is read by Python at each call, unless it is NumPy's and has
 * no axes: NumPy makes such arrays of its scalars. */
static int read_scalar_array(Reading *r, PyObject *array, const Method *method, int role, Place place) {
  View v = {0};
  bool is_numpy = method->framework == HOST_LIBRARY;
  if (!is_numpy && view(r->callee, 0, array, &v)) return -1;
  Py_XDECREF(v.owner);
  if (is_numpy ? r->memory == DL_CPU : v.deferred || v.is.memory == r->memory) {
    add_array(r, array, place);
    return 0;
  }
  PyObject *nothing = is_numpy ? PyTuple_New(0) : NULL, *scalar = nothing ? PyObject_GetItem(array, nothing) : NULL;
  int status = is_numpy && !scalar ? -1 : 0;
  spell_tag(&r->key, '0', 0);
  if (scalar) status = read_argument(r, scalar, role & TAKES_NUMBERS, place, 2);
  else spoil(&r->key);
  Py_XDECREF(nothing);
  Py_XDECREF(scalar);
  return status;
}

static int read_argument(Reading *r, PyObject *value, int role, Place place, int depth) {
  if (role & TAKES_NUMBERS && r->numbers < MAX_NUMBERS && read_number(value, &r->slots[r->numbers])) {
    spell_tag(&r->key, 'n', 0);
    spell(&r->key, (intptr_t)Py_TYPE(value));
    r->of_numbers[r->numbers++] = place;
    return 0;
  }
  bool is_plain = value == Py_None || PyUnicode_CheckExact(value) || PyTuple_CheckExact(value) || PyDict_CheckExact(value);
  if (role & (TAKES_ARRAYS | TAKES_DEVICE_SCALARS) && !is_plain && !PyFunction_Check(value)) {
    const Method *method = method_for(Py_TYPE(value));
    if (!method) return -1;
    if (is_array(method) && !(role & TAKES_ARRAYS)) return read_scalar_array(r, value, method, role, place);
    if (is_array(method)) {
      add_array(r, value, place);
      return 0;
    }
  }
  if (role & TAKES_FUNCTIONS && !is_plain && PyCallable_Check(value) && r->function_count < MAX_FUNCTIONS) {
    spell_tag(&r->key, 'f', is_numpys(value, "ufunc")); /* np.add sums as NumPy does, in a wider type. */
    r->functions[r->function_count++] = (Function){.reading = r, .function = value, .place = place, .role = role};
    return 0;
  }
  return spell_constant(&r->key, value) ? 0 : read_container(r, value, role, place, depth);
}

/* Only an op that lives for good gets as far as a sequence, so its address stands for it. */
static int read_step(Recording *recording, Item *step) {
  Reading *r = ((Function *)recording)->reading;
  Place place = ((Function *)recording)->place;
  place.step = step;
  spell(&r->key, (intptr_t)step->op);
  spell_tag(&r->key, 's', PyTuple_GET_SIZE(step->operands) << 1 | (step->detail != Py_None));
  if (step->detail != Py_None && read_argument(r, step->detail, 0, place, 1)) return -1;
  for (place.index = 0; place.index < PyTuple_GET_SIZE(step->operands); place.index++) {
    PyObject *operand = PyTuple_GET_ITEM(step->operands, place.index);
    if (is_item(operand)) spell_tag(&r->key, 'i', ((Item *)operand)->index);
    else if (read_argument(r, operand, TAKES_SCALARS, place, 2)) return -1;
  }
  return 0;
}

/* The answer follows from the key so far and the arrays' types, so Python can remember it. */
RARE static PyObject *ask_layout(Recording *recording, Item *item) {
  const Function *f = (Function *)recording;
  const Reading *r = f->reading;
  PyObject *key = is_whole(&r->key) ? PyBytes_FromStringAndSize((const char *)r->key.words, 8 * r->key.count) : Py_NewRef(Py_None);
  return PyObject_CallMethod(r->callee, "_type_of", "NNOOONn", key, tuple_from(r->run.arrays, r->run.given), r->args,
                             r->keywords ? r->keywords : Py_None, f->function, plain_steps(recording->steps), item->index);
}

static int read_function(Reading *r, Function *f) {
  Py_ssize_t first = f->place.position + 1, count = f->role & FUNCTION_OF_TWO ? 2 : 1;
  if (f->role & FUNCTION_OF_INPUTS) count = Py_MIN(PyTuple_GET_SIZE(r->args) - first, MAX_GIVEN);
  PyObject *arguments[MAX_GIVEN] = {NULL};
  for (Py_ssize_t i = 0; f->role & FUNCTION_OF_INPUTS && i < count; i++) {
    PyObject *input = PyTuple_GET_ITEM(r->args, first + i);
    const Method *method = method_for(Py_TYPE(input));
    if (!method) return -1;
    if (!is_array(method)) arguments[i] = input; /* A scalar is passed as it is. */
  }
  f->recording = (Recording){.note = read_step, .type_of = ask_layout};
  return record_call(&f->recording, f->function, arguments, count) ? 0 : -1;
}

/* `positions` has the role at each position, of which the last serves all further ones, and `roles` that of each keyword. */
static int read_call(Reading *r, PyObject *positions, PyObject *roles, PyObject *scope) {
  Run *run = &r->run;
  uintptr_t memory;
  if (take_integer(PyObject_GetAttr(run->backend, names.memory), &memory)) return -1;
  r->memory = (int)memory;
  Py_ssize_t last = PyBytes_GET_SIZE(positions) - 1;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(r->args); i++) {
    int role = PyBytes_AS_STRING(positions)[Py_MIN(i, last)];
    if (read_argument(r, PyTuple_GET_ITEM(r->args, i), role, (Place){i, -1}, 0)) return -1;
  }
  PyObject *name, *value, *chosen = NULL;
  for (Py_ssize_t at = 0; r->keywords && PyDict_Next(r->keywords, &at, &name, &value);) {
    PyObject *role = PyDict_GetItem(roles, name);
    if (role == Py_None) {
      chosen = value == Py_None ? NULL : value; /* The stream. */
      continue;
    }
    spell_tag(&r->key, '=', 0);
    if (!spell_constant(&r->key, name)) spoil(&r->key);
    if (read_argument(r, value, role ? PyLong_AsLong(role) : 0, (Place){-1, -1, name}, 0)) return -1;
  }
  /* An operator's items have the type that a transform gives, so functions of two come last. */
  for (int turn = 0; turn < 2; turn++)
    for (Function *f = r->functions; f < r->functions + r->function_count; f++)
      if (!(f->role & FUNCTION_OF_TWO) == !turn && read_function(r, f)) return -1;

  Stream stream;
  Config wanted = {.device = -1, .stream = chosen};
  bool any_deferred = false;
  if (place_arguments(r->callee, &wanted, run->arrays, run->given, run->views, run->backend, r->memory, scope, &run->device,
                      &stream, &any_deferred, NULL))
    return -1;
  run->stream = stream.handle;
  r->slot_count = r->numbers;
  for (int i = 0; i < run->given; i++) {
    Layout layout;
    if (!read_layout(&run->views[i], &layout)) return PyErr_Occurred() ? -1 : tell(r->callee, names._too_many_axes, "(i)", MAX_AXES);
    if (spell_array(&r->key, &run->views[i], r->axes[i] = layout.axes)) return -1;
    r->slots[r->slot_count++] = run->views[i].is.address;
    for (int axis = 0; axis < layout.axes; axis++) r->slots[r->slot_count++] = layout.shape[axis];
    for (int axis = 0; axis < layout.axes; axis++) r->slots[r->slot_count++] = layout.strides[axis];
  }
  return 0;
}
