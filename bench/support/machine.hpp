// What the benchmark asks of the operating system.
#pragma once

#include <string>

namespace spgrad::bench {

// The processor's name, with its family and model: in a virtual machine the name says little.
std::string cpu_name();

// The most memory that this process has had resident so far.
double peak_megabytes();
// Starts that peak again from what is resident now. Only Linux can.
void forget_peak();
// The part of what is resident now that is mapped from files, such as code. 0 outside Linux.
double mapped_megabytes();

// The caller counts as one. Gives 0 where the system doesn't say.
int running_threads();

// Waits until no other thread of this process is running. OpenMP's and spgrad's workers spin after
// a job, for a time that varies with the CPU, and would take cores from the next contender.
void let_workers_settle();

// Bars every other thread from the core that the caller is on. Linux often wakes a worker on its
// waker's core, and takes longer than a round to move it. The caller's own mask is left alone, as
// libraries count the cores from it.
void keep_workers_off_this_core();

}  // namespace spgrad::bench
