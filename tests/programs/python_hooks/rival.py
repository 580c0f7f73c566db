"""Holds what slowcall would use, and checks after each line of input that it still does."""

import ctypes
import sys

api = ctypes.pythonapi
api.PyInterpreterState_Main.restype = ctypes.c_void_p
api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
interpreter = ctypes.c_void_p(api.PyInterpreterState_Main())


def handle():
    pass


def waits():
    print("waiting", flush=True)
    while input() != "go on":
        pass


def state():
    tools = [sys.monitoring.get_tool(tool) for tool in range(6)] if sys.version_info >= (3, 12) else []
    events = sys.monitoring._all_events() if tools else {}
    return api._PyInterpreterState_GetEvalFrameFunc(interpreter), tools, events


def take_evaluator():
    evaluator = ctypes.CDLL("./evaluator.so")
    ctypes.c_void_p.in_dll(evaluator, "original").value = ctypes.cast(
        api._PyEval_EvalFrameDefault, ctypes.c_void_p
    ).value
    api._PyInterpreterState_SetEvalFrameFunc(interpreter, evaluator.evaluate)


def take_ids(*tools):
    for tool in tools:
        sys.monitoring.use_tool_id(tool, "rival")


exec(sys.argv[1])
print(state(), flush=True)
for line in sys.stdin:
    if line == "wait\n":
        waits()
    for _ in range(100):
        handle()
    print(state(), flush=True)
