// Prints each number of one version's `HookLayout`, from that version's own headers.
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#include <opcode.h>
#include <structmember.h>
#if PY_MINOR_VERSION >= 12
#include <internal/pycore_instruments.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#define SHOW(name, value) printf("%s %zu\n", name, (size_t)(value))

_Static_assert(T_OBJECT == 6 && T_OBJECT_EX == 16 && METH_FASTCALL == 0x80, "");
_Static_assert(offsetof(PyCellObject, ob_ref) == 16 && offsetof(PyDictObject, ma_used) == 16, "");
_Static_assert((CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR) == 0x2a0 && DICT_KEYS_GENERAL == 0, "");
_Static_assert(Py_TPFLAGS_MANAGED_DICT == 1 << 4, "");
#if PY_MINOR_VERSION != 12
_Static_assert(MANAGED_DICT_OFFSET == -24, "");
#endif
#if PY_MINOR_VERSION == 11
_Static_assert(RETURN_GENERATOR == 75 && YIELD_VALUE == 86, "");
#endif

int main(void) {
    SHOW("code_extra", offsetof(PyCodeObject, co_extra));
#if PY_MINOR_VERSION >= 14
    SHOW("frame_stack_end", offsetof(_PyInterpreterFrame, stackpointer));
#else
    SHOW("frame_stack_count", offsetof(_PyInterpreterFrame, stacktop));
#endif
    SHOW("coroutine_frame", offsetof(PyCoroObject, cr_iframe));
    SHOW("coroutine_state", offsetof(PyCoroObject, cr_frame_state));
    SHOW("function_code", offsetof(PyFunctionObject, func_code));
    SHOW("function_globals", offsetof(PyFunctionObject, func_globals));
    SHOW("float_value", offsetof(PyFloatObject, ob_fval));
    SHOW("list_items", offsetof(PyListObject, ob_item));
    SHOW("dict_keys", offsetof(PyDictObject, ma_keys));
    SHOW("keys_kind", offsetof(PyDictKeysObject, dk_kind));
    SHOW("keys_index_bits", offsetof(PyDictKeysObject, dk_log2_index_bytes));
    SHOW("keys_indices", offsetof(PyDictKeysObject, dk_indices));
    SHOW("class_basic_size", offsetof(PyTypeObject, tp_basicsize));
    SHOW("class_item_size", offsetof(PyTypeObject, tp_itemsize));
    SHOW("class_dict", offsetof(PyTypeObject, tp_dict));
    SHOW("class_dict_offset", offsetof(PyTypeObject, tp_dictoffset));
    SHOW("class_order", offsetof(PyTypeObject, tp_mro));
    SHOW("class_getter", offsetof(PyTypeObject, tp_descr_get));
    SHOW("class_vectorcall_offset", offsetof(PyTypeObject, tp_vectorcall_offset));
    SHOW("descriptor_class", offsetof(PyDescrObject, d_type));
    SHOW("descriptor_member", offsetof(PyMemberDescrObject, d_member));
    SHOW("member_type", offsetof(PyMemberDef, type));
    SHOW("member_offset", offsetof(PyMemberDef, offset));
#if PY_MINOR_VERSION >= 12
    SHOW("events.start", 1 << PY_MONITORING_EVENT_PY_START);
    SHOW("events.resume", 1 << PY_MONITORING_EVENT_PY_RESUME);
    SHOW("events.returned", 1 << PY_MONITORING_EVENT_PY_RETURN);
    SHOW("events.yielded", 1 << PY_MONITORING_EVENT_PY_YIELD);
    SHOW("events.unwind", 1 << PY_MONITORING_EVENT_PY_UNWIND);
    SHOW("events.throw", 1 << PY_MONITORING_EVENT_PY_THROW);
#endif
}
