target_sources(spgrad_objects PRIVATE
  engine/engine.cpp
  engine/gradcheck.cpp
  engine/gradient_sum.cpp
  engine/leaves.cpp
  engine/modes.cpp
  engine/node.cpp
  engine/recorder.cpp
  engine/window.cpp
  ops/arithmetic.cpp
  ops/classification.cpp
  ops/conversions.cpp
  ops/functions.cpp
  ops/indexing.cpp
  ops/matmul.cpp
  ops/reductions.cpp
  ops/views.cpp
  optim/optimizers.cpp)
