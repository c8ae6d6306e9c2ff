"""Runs seeded random programs in spgrad and in PyTorch and SciPy, and compares every step.

    author       draws each call's operands, so that a program grows as it runs
    session      runs calls on both sides, and checks all variables after each
    call         one call: which errors the rules require or allow, and what spgrad did
    values       the model of spgrad's tensors, with PyTorch's tensors inside
    graph        the model of spgrad's graph: who saved what, and what is spent
    ops/         for each op, how to draw it, its reference, and what its gradients read
    interpreter  the pipe to interpreter.cpp, which has the ops in calls.cpp

To add an op, give it a row in calls.cpp and an entry in ops/.
"""
