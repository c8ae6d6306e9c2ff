// What the benchmark asks of the operating system.
#pragma once

#include <string>

namespace spgrad::bench {

// The processor's name, with its family and model: in a virtual machine the name says little.
std::string cpu_name();

// Waits until no other thread of this process is running. OpenMP's and oneTBB's workers spin after
// a job, for a time that varies with the CPU, and would take cores from the next contender.
void let_workers_settle();

}  // namespace spgrad::bench
