/* Replay, the base of the algorithms and their plans: from a call to the Sequence that serves it. It is a part of
 * launcher.c.
 *
 * A key has a few sequences, and the first whose guards hold is run. If none does, _trace() in
 * runtime/sequences/replay.py makes one. */

enum { REPLAY_BITS = 9, MAX_CLASSES = 64 };

typedef struct {
  PyObject_HEAD
  Table sequences;     /* Each value is a list, with the one that was used last in front. */
  PyObject *positions; /* Bytes: the role at each position. The last serves all further ones. */
  PyObject *keywords, *defaults;
} Replay;

/* The layout finds the same fault, if it lies in an array, and knows the array's name. */
RARE static void explain(Replay *self, PyObject *args, PyObject *keywords) {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return;
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  if (!tell(self, names._refuse, "(OO)", args, keywords ? keywords : Py_None)) {
    PyErr_Restore(type, error, traceback);
    return;
  }
  Py_XDECREF(type), Py_XDECREF(error), Py_XDECREF(traceback);
}

static PyObject *parameter_of(const Place *it) { return it->keyword ? Py_NewRef(it->keyword) : PyLong_FromSsize_t(it->position); }

RARE static PyObject *places_of(const Place *places, const int *axes, int count) {
  PyObject *all = PyTuple_New(count);
  for (int i = 0; all && i < count; i++) {
    const Place *it = &places[i];
    PyObject *inner = it->step        ? Py_BuildValue("(nn)", it->step->index, it->index)
                      : it->name      ? PyTuple_Pack(1, it->name)
                      : it->index < 0 ? PyTuple_New(0)
                                      : Py_BuildValue("(n)", it->index);
    PyObject *place = Py_BuildValue("NNi", parameter_of(it), inner, axes ? axes[i] : 0);
    if (place) PyTuple_SET_ITEM(all, i, place);
    else Py_CLEAR(all);
  }
  return all;
}

RARE static PyObject *recordings_of(const Reading *r) {
  PyObject *all = PyTuple_New(r->function_count);
  for (int i = 0; all && i < r->function_count; i++) {
    PyObject *pair = Py_BuildValue("NN", parameter_of(&r->functions[i].place), plain_steps(r->functions[i].recording.steps));
    if (pair) PyTuple_SET_ITEM(all, i, pair);
    else Py_CLEAR(all);
  }
  return all;
}

RARE static PyObject *trace(Replay *self, const Reading *r, PyObject *args, PyObject *keywords) {
  PyObject *sequence = PyObject_CallMethod((PyObject *)self, "_trace", "OONNNN", args, keywords ? keywords : Py_None, recordings_of(r),
                                           places_of(r->of_numbers, NULL, r->numbers), places_of(r->of_arrays, r->axes, r->run.given),
                                           tuple_of_integers(r->slots, r->slot_count));
  if (!sequence || !is_whole(&r->key)) return sequence;
  PyObject *known = Py_XNewRef(table_get(&self->sequences, r->key.words, r->key.count));
  if (!known && (known = PyList_New(0)) && table_set(&self->sequences, r->key.words, r->key.count, known)) Py_CLEAR(known);
  if (!known || PyList_Insert(known, 0, sequence) || PyList_SetSlice(known, MAX_CLASSES, PY_SSIZE_T_MAX, NULL)) Py_CLEAR(sequence);
  Py_XDECREF(known);
  return sequence;
}

/* Sets `fits`, and runs it if so. */
static PyObject *try_sequence(Replay *self, Reading *r, PyObject *sequence, bool *fits) {
  PyObject *tape = FIELD(sequence, TAPE);
  Py_ssize_t count = r->slot_count + PyBytes_GET_SIZE(tape) / sizeof(Instruction);
  int64_t registers[count + 1];
  r->run.registers = memcpy(registers, r->slots, r->slot_count * sizeof(int64_t));
  return (*fits = run_tape(tape, registers, r->slot_count)) ? run_sequence((PyObject *)self, sequence, &r->run, count) : NULL;
}

static PyObject *find_and_run(Replay *self, Reading *r, PyObject *args, PyObject *keywords) {
  PyObject *known = is_whole(&r->key) ? table_get(&self->sequences, r->key.words, r->key.count) : NULL, *outcome;
  bool fits = false;
  Py_XINCREF(known);
  for (Py_ssize_t i = 0; known && i < PyList_GET_SIZE(known); i++) {
    PyObject *sequence = Py_NewRef(PyList_GET_ITEM(known, i)), **items;
    outcome = try_sequence(self, r, sequence, &fits);
    /* Running it lets other threads change the list. */
    if (fits && i && i < PyList_GET_SIZE(known) && (items = PySequence_Fast_ITEMS(known))[i] == sequence) {
      memmove(items + 1, items, i * sizeof *items);
      items[0] = sequence;
    }
    Py_DECREF(sequence);
    if (fits) break;
  }
  Py_XDECREF(known);
  if (fits) return outcome;
  PyObject *sequence = trace(self, r, args, keywords);
  if (!sequence) return NULL;
  outcome = try_sequence(self, r, sequence, &fits);
  Py_DECREF(sequence);
  return fits ? outcome : PyErr_Format(PyExc_OverflowError, "the sizes of this call do not fit in 64 bits");
}

static PyObject *replay_with(Replay *self, PyObject *args, PyObject *keywords, PyObject *backend, PyObject *scope) {
  static Attribute requires_grad;
  Reading r;
  Run *run = &r.run;
  r.key.count = r.numbers = r.function_count = run->given = run->count = 0;
  r.callee = (PyObject *)self, r.args = args, r.keywords = keywords;
  run->backend = backend, run->keep = kept_by(scope), run->pool = NULL;
  spell(&r.key, (intptr_t)backend); /* Each sequence keeps its backend alive. */
  PyObject *outcome = NULL;
  int status = read_call(&r, self->positions, self->keywords, scope);
  if (UNLIKELY(status)) explain(self, args, keywords);
  for (int i = 0; !status && i < run->given; i++) {
    if (run->views[i].method->framework != OF_TORCH) continue;
    PyObject *answer = attribute(&requires_grad, run->arrays[i], names.requires_grad);
    Py_XDECREF(answer);
    status = !answer ? -1 : UNLIKELY(answer == Py_True) ? tell(self, names._warn_of_gradient, "()") : 0;
  }
  if (!status) outcome = find_and_run(self, &r, args, keywords);
  for (int i = 0; i < run->count; i++) {
    Py_XDECREF(run->views[i].owner);
    Py_DECREF(run->arrays[i]);
  }
  for (int i = 0; i < r.function_count; i++) Py_XDECREF(r.functions[i].recording.steps);
  return outcome;
}

/* After a refusal, Python may have other keywords to try. */
RARE static PyObject *replay_restated(Replay *self, PyObject *args, PyObject *keywords, PyObject *backend, PyObject *scope) {
  if (!keywords || !PyErr_ExceptionMatches(PyExc_TypeError)) return NULL;
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyObject *restated = PyObject_CallMethod((PyObject *)self, "_restated", "(O)", keywords);
  if (!restated || !PyDict_Check(restated)) {
    Py_XDECREF(restated);
    PyErr_Restore(type, error, traceback);
    return NULL;
  }
  Py_XDECREF(type);
  Py_XDECREF(error);
  Py_XDECREF(traceback);
  PyObject *outcome = replay_with(self, args, restated, backend, scope);
  Py_DECREF(restated);
  return outcome;
}

static PyObject *replay_plainly(Replay *self, PyObject *args, PyObject *keywords) {
  PyObject *merged = NULL;
  if (PyDict_GET_SIZE(self->defaults) && (!(merged = PyDict_Copy(self->defaults)) || (keywords && PyDict_Update(merged, keywords)))) {
    Py_XDECREF(merged);
    return NULL;
  }
  PyObject *backend = active_backend(), *scope = backend ? context_value(stream_scope) : NULL;
  PyObject *outcome = scope ? replay_with(self, args, merged ? merged : keywords, backend, own_scope(scope)) : NULL;
  if (UNLIKELY(!outcome) && scope) outcome = replay_restated(self, args, merged ? merged : keywords, backend, own_scope(scope));
  Py_XDECREF(merged);
  Py_XDECREF(backend);
  Py_XDECREF(scope);
  return outcome;
}

/* Where torch.compile has given up on a function, it still tries to compile each one that is called from there. */
RARE static PyObject *replay_without_dynamo(Replay *self, PyObject *args, PyObject *keywords) {
  PyObject *frames = PyDict_GetItemString(ambient.modules, "torch._C._dynamo.eval_frame");
  if (!frames) return replay_plainly(self, args, keywords);
  PyObject *callback = PyObject_CallMethod(frames, "set_eval_frame", "O", Py_None), *type, *error, *traceback;
  if (!callback) return NULL;
  PyObject *outcome = replay_plainly(self, args, keywords);
  PyErr_Fetch(&type, &error, &traceback);
  Py_XDECREF(PyObject_CallMethod(frames, "set_eval_frame", "(N)", callback));
  PyErr_Restore(type, error, traceback);
  return outcome;
}

static PyObject *replay_call(Replay *self, PyObject *args, PyObject *keywords) {
  if (UNLIKELY(!self->defaults)) return PyErr_Format(PyExc_SystemError, "__init__ has not run");
  bool is_hooked = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) != _PyEval_EvalFrameDefault;
  return UNLIKELY(is_hooked) ? replay_without_dynamo(self, args, keywords) : replay_plainly(self, args, keywords);
}

static int replay_init(Replay *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
  PyObject *positions, *roles, *defaults;
  if (!PyArg_ParseTuple(args, "SO!O!", &positions, &PyDict_Type, &roles, &PyDict_Type, &defaults)) return -1;
  Py_XSETREF(self->positions, Py_NewRef(positions));
  Py_XSETREF(self->keywords, Py_NewRef(roles));
  Py_XSETREF(self->defaults, Py_NewRef(defaults));
  self->sequences.bits = REPLAY_BITS;
  /* A subclass's __call__ is for torch.compile to read. The interpreter comes straight here. */
  Py_TYPE(self)->tp_call = (ternaryfunc)replay_call;
  return 0;
}

static int replay_traverse(Replay *self, visitproc visit, void *arg) {
  Py_VISIT(self->defaults);
  return table_traverse(&self->sequences, visit, arg);
}

static int replay_clear(Replay *self) {
  Py_CLEAR(self->defaults);
  table_clear(&self->sequences);
  return 0;
}

static void replay_dealloc(Replay *self) {
  PyObject_GC_UnTrack(self);
  replay_clear(self);
  Py_XDECREF(self->positions);
  Py_XDECREF(self->keywords);
  Py_TYPE(self)->tp_free(self);
}

static PyTypeObject ReplayType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "warpkiln.native._native.Replay",
    .tp_basicsize = sizeof(Replay),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)replay_init,
    .tp_call = (ternaryfunc)replay_call,
    .tp_traverse = (traverseproc)replay_traverse,
    .tp_clear = (inquiry)replay_clear,
    .tp_dealloc = (destructor)replay_dealloc,
};
