#include <Python.h>

#include "platform.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_info"};

PyMODINIT_FUNC PyInit__info(void) {
  PyObject* module = PyModule_Create(&definition);
  if (module != NULL && (PyModule_AddStringConstant(module, "cpu", platform_cpu()) < 0 ||
                         PyModule_AddIntConstant(module, "page_size", platform_page_size()) < 0)) {
    Py_CLEAR(module);
  }
  return module;
}
