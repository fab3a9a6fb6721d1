/* Runs a Sequence of runtime/sequences/sequence.py, once its tape has filled the registers: makes the new arrays, fills
 * in each launch's shape and arguments, and launches. It is a part of launcher.c. */

/* The fields of a Sequence, of a Step, of a New and of a Supply. */
enum { TAPE, STEPS, NEW, SCRATCH, POOL, CONTEXT, LIKE, WRITTEN, OUTCOME };
enum { FUNCTION, PACKED, FILLING };
enum { SUPPLY, EXTENTS };
enum { GENERAL, QUICK, DTYPE, TAKES_STRIDES };
enum { MAX_GIVEN = 32, MAX_NEW = 9 };

#define FIELD PyTuple_GET_ITEM
#define CONTENT(type, bytes) ((const type *)PyBytes_AS_STRING(bytes))

/* All but `pdl` are registers. */
typedef struct {
  int32_t pdl, grid[3], block[3], shared;
  struct Patch { int32_t offset, size, source, base; } patches[]; /* With a base, a new array's address is added. */
} Filling;

typedef struct {
  void *pool;
  int (*allocate)(uintptr_t *, size_t, void *pool, void *stream);
  int (*free)(uintptr_t, void *stream);
} Pool;

/* One run. The given arrays are followed by the new ones, of which scratch memory is the last. */
typedef struct {
  int given, count, device;
  PyObject *arrays[MAX_GIVEN + MAX_NEW];
  View views[MAX_GIVEN + MAX_NEW];
  int64_t *registers;
  PyObject *backend, *keep;
  void *stream;
  const Pool *pool; /* Set if the scratch memory is to come from it. */
  size_t pooled_bytes;
} Run;

static inline void fill_config(const Filling *filling, const int64_t *registers, Config *c) {
  *c = (Config){.shared = registers[filling->shared], .pdl = filling->pdl};
  for (int i = 0; i < 3; i++) c->grid[i] = registers[filling->grid[i]], c->block[i] = registers[filling->block[i]];
}

static PyObject *tuple_of_integers(const int64_t *values, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *item = PyLong_FromLongLong(values[i]);
    if (item) PyTuple_SET_ITEM(tuple, i, item);
    else Py_CLEAR(tuple);
  }
  return tuple;
}

/* `is_current` says that the device and the stream are the framework's current ones. */
static int add_new(PyObject *callee, PyObject *supply, PyObject *extents, bool is_current, Run *run) {
  int axes = PyBytes_GET_SIZE(extents) / sizeof(int32_t);
  int64_t shape[MAX_AXES], strides[MAX_AXES];
  for (int64_t i = axes - 1, dense = 1; i >= 0; dense *= Py_MAX(shape[i], 1), i--)
    shape[i] = run->registers[CONTENT(int32_t, extents)[i]], strides[i] = dense;
  PyObject *arguments[3] = {tuple_of_integers(shape, axes)}, *array = NULL, *second;
  if (!arguments[0]) return -1;
  bool is_quick = is_current && FIELD(supply, QUICK) != Py_None, takes_strides = is_quick && FIELD(supply, TAKES_STRIDES) == Py_True;
  second = takes_strides ? tuple_of_integers(strides, axes) : is_quick ? Py_NewRef(FIELD(supply, DTYPE)) : PyLong_FromVoidPtr(run->stream);
  arguments[1] = second, arguments[2] = FIELD(supply, DTYPE);
  if (second) array = PyObject_Vectorcall(FIELD(supply, is_quick ? QUICK : GENERAL), arguments, 2 + takes_strides, NULL);
  Py_DECREF(arguments[0]);
  Py_XDECREF(second);
  if (!array) return -1;

  View *v = &run->views[run->count];
  *v = (View){0};
  run->arrays[run->count++] = array;
  if (view(callee, 0, array, v) || (v->deferred && describe(callee, 0, run->stream, v))) return -1;
  if (!UNLIKELY(is_quick && v->is.device != run->device)) return 0;
  Py_XDECREF(v->owner); /* torch can have a current device whose context it has not made current yet. */
  Py_DECREF(run->arrays[--run->count]);
  return add_new(callee, supply, extents, false, run);
}

/* Results and scratch memory come from the library of one input, in the order of the run's stream. */
static int add_all_new(PyObject *callee, PyObject *sequence, Run *run) {
  PyObject *new = FIELD(sequence, NEW), *scratch = FIELD(sequence, SCRATCH);
  if (!PyTuple_GET_SIZE(new) && scratch == Py_None) return 0;
  const Native *cuda = CONTENT(Native, FIELD(sequence, CONTEXT));
  const View *like = &run->views[PyLong_AsLong(FIELD(sequence, LIKE))];
  void *current = NULL, *context = NULL;
  bool has_streams = like->method->framework >= 0 && like->is.memory == DL_CUDA;
  if (has_streams && framework_stream(like->method, run->device, &current)) return -1;
  bool in_its_stream = has_streams && current == run->stream;
  bool is_current = in_its_stream && !cuda->get_context(&context) && context == cuda->context;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(new); i++)
    if (add_new(callee, FIELD(FIELD(new, i), SUPPLY), FIELD(FIELD(new, i), EXTENTS), is_current, run)) return -1;
  if (scratch == Py_None) return 0;

  /* A graph must own its scratch memory. wk.capture() sees to that for both frameworks. Nothing tells whether another
   * capture's owner does, and what comes from our pool belongs to the graph. */
  int capture = 0;
  if (has_streams && run->stream && cuda->is_capturing(run->stream, &capture)) capture = 0;
  if (has_streams && (!capture || (in_its_stream && run->keep)))
    return add_new(callee, FIELD(scratch, SUPPLY), FIELD(scratch, EXTENTS), is_current, run);
  if (PyBytes_Check(FIELD(sequence, POOL))) {
    run->pool = CONTENT(Pool, FIELD(sequence, POOL));
    run->pooled_bytes = Py_MAX(run->registers[*CONTENT(int32_t, FIELD(scratch, EXTENTS))], 1);
    return 0;
  }
  if (add_new(callee, FIELD(sequence, POOL), FIELD(scratch, EXTENTS), false, run)) return -1;
  run->views[run->count - 1].deferred = true; /* It is held until the launches have run, as a foreign array is. */
  return 0;
}

/* For a backend that runs kernels from Python, and for WARPKILN_SYNC. */
RARE static int launch_with_python(PyObject *step, const Config *c, const Run *run, Py_ssize_t registers, char *buffer, void **parameters) {
  Loaded *f = (Loaded *)FIELD(step, FUNCTION);
  PyObject *values = f->native.launch ? PyTuple_New(0)
                                      : PyObject_CallMethod(step, "arguments", "NN", tuple_from(run->arrays, run->count),
                                                            tuple_of_integers(run->registers, registers));
  int status = values ? launch_packed(f, c, run->stream, PySequence_Fast_ITEMS(values), PyTuple_GET_SIZE(values), buffer, parameters) : -1;
  Py_XDECREF(values);
  return status;
}

static int launch_steps(PyObject *sequence, const Run *run, Py_ssize_t registers) {
  PyObject *steps = FIELD(sequence, STEPS);
  if (!PyTuple_GET_SIZE(steps)) return 0;
  Loaded *f = (Loaded *)FIELD(FIELD(steps, 0), FUNCTION);
  const Native *cuda = &f->native;
  uintptr_t bases[MAX_NEW + 1], *pooled = &bases[run->count - run->given];
  for (int i = run->given; i < run->count; i++) bases[i - run->given] = run->views[i].is.address;
  *pooled = 0;

  PyThreadState *thread = cuda->launch && !f->synchronous ? PyEval_SaveThread() : NULL;
  int status = run->pool ? cuda->push_context(cuda->context) : 0;
  bool is_pushed = run->pool && !status;
  if (is_pushed) status = run->pool->allocate(pooled, run->pooled_bytes, run->pool->pool, run->stream);
  bool is_allocated = !status;
  Config c;
  for (Py_ssize_t i = 0; !status && i < PyTuple_GET_SIZE(steps); i++) {
    PyObject *step = FIELD(steps, i), *filling = FIELD(step, FILLING);
    f = (Loaded *)FIELD(step, FUNCTION);
    int64_t words[f->bytes / 8 + 1];
    char *buffer = memcpy(words, PyBytes_AS_STRING(FIELD(step, PACKED)), f->bytes);
    const void *end = PyBytes_AS_STRING(filling) + PyBytes_GET_SIZE(filling);
    for (const struct Patch *patch = CONTENT(Filling, filling)->patches; (const void *)patch < end; patch++) {
      int64_t value = run->registers[patch->source] + (patch->base < 0 ? 0 : bases[patch->base]);
      if (patch->size == 8) memcpy(buffer + patch->offset, &value, 8);
      else memcpy(buffer + patch->offset, &value, patch->size); /* Little-endian, so the low bytes come first. */
    }
    void *parameters[f->start_count + 1];
    for (Py_ssize_t p = 0; p < f->start_count; p++) parameters[p] = buffer + f->starts[p];
    fill_config(CONTENT(Filling, filling), run->registers, &c);
    status = thread ? call_driver(f, &c, run->stream, parameters) : launch_with_python(step, &c, run, registers, buffer, parameters);
  }
  if (is_pushed) {
    void *context;
    int freed = is_allocated ? run->pool->free(*pooled, run->stream) : 0;
    status = status ? status : freed;
    cuda->pop_context(&context);
  }
  if (thread) PyEval_RestoreThread(thread);
  if (UNLIKELY(status > 0) && is_allocated) tell(f, names.failed, "(iN)", status, config_tuple(&c));
  else if (UNLIKELY(status > 0)) tell(hooks, names.no_scratch, "(Oin)", run->backend, status, (Py_ssize_t)run->pooled_bytes);
  return status ? -1 : 0;
}

/* Gives the results. The caller drops the new arrays. */
static PyObject *run_sequence(PyObject *callee, PyObject *sequence, Run *run, Py_ssize_t registers) {
  PyObject *steps = FIELD(sequence, STEPS), *wanted = FIELD(sequence, OUTCOME);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(steps); i++) {
    Loaded *f = (Loaded *)FIELD(FIELD(steps, i), FUNCTION);
    Config c;
    fill_config(CONTENT(Filling, FIELD(FIELD(steps, i), FILLING)), run->registers, &c);
    if (!within_limits(f, &c) && admit(f, &c)) return NULL;
  }
  if (add_all_new(callee, sequence, run)) return NULL;
  unsigned long written = PyLong_AsUnsignedLong(FIELD(sequence, WRITTEN));
  for (int i = 0; i < run->given; i++)
    if (written >> i & 1 && wrote_to(&run->views[i])) return NULL;
  int status = launch_steps(sequence, run, registers);

  /* Even a run that failed may have launched something. */
  bool any_deferred = false;
  for (int i = 0; i < run->count; i++) any_deferred |= run->views[i].deferred && run->views[i].is.memory == DL_CUDA;
  if (UNLIKELY(any_deferred || run->keep)) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    int results = run->given + PyTuple_GET_SIZE(FIELD(sequence, NEW));
    int kept = run->count > results && run->views[results].deferred ? run->count : results;
    if ((run->keep && keep_alive(run->keep, run->arrays, run->views, kept)) ||
        (any_deferred && hold_until_done(run->backend, run->device, run->stream, run->views, run->count)))
      status = -1;
    if (type) PyErr_Restore(type, error, traceback);
  }
  if (status) return NULL;
  if (PyLong_CheckExact(wanted)) return Py_NewRef(run->arrays[PyLong_AsLong(wanted)]);
  PyObject *outcome = PyTuple_New(PyTuple_GET_SIZE(wanted));
  for (Py_ssize_t i = 0; outcome && i < PyTuple_GET_SIZE(wanted); i++)
    PyTuple_SET_ITEM(outcome, i, Py_NewRef(run->arrays[PyLong_AsLong(FIELD(wanted, i))]));
  return outcome;
}
