// The cases of spgrad-bench-memory that measure a loop. Each prints its figures.
#pragma once

namespace spgrad::bench {

// The gradient through implicit time steps whose matrix changes.
void measure_time_steps(int steps, bool checkpoints);

// A chain of elementwise ops, on tensors of growing size.
void measure_temporaries(double most_mebibytes);

}  // namespace spgrad::bench
