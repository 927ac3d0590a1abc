// Tells which instruction-set levels this CPU and its operating system can run. It is compiled
// for the baseline, and uses the plain C interface so that it loads in no time.
#include <Python.h>

namespace {

PyObject* supported_levels(PyObject*, PyObject*) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
      return Py_BuildValue("(sss)", "baseline", "avx2", "avx512");
    return Py_BuildValue("(ss)", "baseline", "avx2");
  }
#endif
  return Py_BuildValue("(s)", "baseline");
}

PyMethodDef methods[] = {{"supported_levels", supported_levels, METH_NOARGS, nullptr}, {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "probe", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit_probe() { return PyModuleDef_Init(&definition); }
