/* Spells a call's arguments as words, under which the algorithms and the tuner remember it. It is a part of launcher.c. */

enum { MAX_WORDS = 2048 };

typedef struct {
  size_t count; /* Past MAX_WORDS, no key stands for the call. */
  int64_t words[MAX_WORDS];
} Key;

static inline void spell(Key *key, int64_t word) {
  if (key->count < MAX_WORDS) key->words[key->count] = word;
  key->count++;
}

static inline void spoil(Key *key) { key->count += MAX_WORDS + 1; }
static inline bool is_whole(const Key *key) { return key->count <= MAX_WORDS; }

/* Every argument starts with a tag or with the address of its type, so that no two calls give the same words. */
static inline void spell_tag(Key *key, char tag, int64_t detail) { spell(key, (uint64_t)1 << 63 | detail << 8 | tag); }

static inline void spell_bytes(Key *key, char tag, const char *bytes, Py_ssize_t size) {
  spell_tag(key, tag, size);
  size_t first = key->count;
  if (!size || (key->count += (size + 7) / 8) > MAX_WORDS) return;
  key->words[key->count - 1] = 0;
  memcpy(key->words + first, bytes, size);
}

static inline void spell_text(Key *key, PyObject *text) {
  int kind = PyUnicode_KIND(text);
  spell_bytes(key, '0' + kind, PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text) * kind);
}

/* A number for each distinct dtype. An address would not do, since it may come to be another's. */
RARE static int spell_dtype(Key *key, PyObject *dtype) {
  PyObject *number = remembered(dtype_numbers, names.dtype_number, dtype);
  if (number) spell_tag(key, 't', PyLong_AsLong(number));
  return number ? 0 : -1;
}

static inline bool is_numpys(PyObject *value, const char *start) {
  const char *name = Py_TYPE(value)->tp_name;
  return !PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE) && !strncmp(name, "numpy.", 6) &&
         !strncmp(name + 6, start, strlen(start));
}

/* Reads an integer of 64 bits, or a float as the bits of a double: Python's or NumPy's. Its type tells which. */
static inline bool read_number(PyObject *value, int64_t *word) {
  int overflow = 0;
  if (PyLong_CheckExact(value)) {
    *word = PyLong_AsLongLongAndOverflow(value, &overflow);
  } else if (PyFloat_CheckExact(value) || (is_numpys(value, "float") && !is_numpys(value, "float128"))) {
    double real = PyFloat_AsDouble(value);
    memcpy(word, &real, sizeof real);
  } else if (is_numpys(value, "int") || is_numpys(value, "uint")) {
    *word = PyLong_AsLongLongAndOverflow(value, &overflow);
  } else {
    return false;
  }
  return !overflow;
}

/* For an integer past int64, as the constants of hashes are. */
RARE static bool read_unsigned(PyObject *value, int64_t *word) {
  PyObject *integer = PyNumber_Index(value);
  if (integer) *word = (int64_t)PyLong_AsUnsignedLongLong(integer);
  Py_XDECREF(integer);
  bool fits = !PyErr_Occurred();
  PyErr_Clear();
  return fits;
}

/* False unless it is None, a bool, a number or a text. */
static inline bool spell_constant(Key *key, PyObject *value) {
  int64_t word;
  if (value == Py_None || PyBool_Check(value)) {
    spell_tag(key, 'c', value == Py_None ? 2 : value == Py_True);
  } else if (PyUnicode_CheckExact(value)) {
    spell_text(key, value);
  } else if (read_number(value, &word)) {
    spell(key, (intptr_t)Py_TYPE(value));
    spell(key, word);
  } else if ((PyLong_CheckExact(value) || is_numpys(value, "uint")) && read_unsigned(value, &word)) {
    spell_tag(key, 'u', 0);
    spell(key, (intptr_t)Py_TYPE(value));
    spell(key, word);
  } else if (is_numpys(value, "bool")) {
    spell_tag(key, 'b', PyObject_IsTrue(value));
  } else {
    return false;
  }
  return true;
}

/* All about an array but its address, extents and strides. */
static inline int spell_array(Key *key, const View *v, int axes) {
  spell(key, (intptr_t)v->method->type);
  spell(key, v->is.key << 32 | (uint32_t)v->is.device);
  spell(key, axes << 16 | v->is.memory << 2 | v->is.contiguous << 1 | v->is.readonly);
  if (!UNLIKELY((v->is.key & 0xFF) == DL_OPAQUE)) return 0;
  PyObject *dtype = PyObject_GetAttr(v->array, names.dtype); /* A struct's key tells its size, but not its fields. */
  int status = dtype ? spell_dtype(key, dtype) : -1;
  Py_XDECREF(dtype);
  if (status || v->method->framework != HOST_LIBRARY) return status;
  /* In a view of some of an array's fields, what looks like padding is the others. */
  PyObject *base = PyObject_GetAttr(v->array, names.base);
  dtype = base ? PyObject_GetAttr(base, names.dtype) : NULL;
  if (dtype) status = spell_dtype(key, dtype);
  else PyErr_Clear();
  Py_XDECREF(dtype);
  Py_XDECREF(base);
  return status;
}
