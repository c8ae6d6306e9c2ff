#pragma once

// Marks what the shared library exports; everything else in it is hidden. Not for use outside.
#define SPGRAD_API __attribute__((visibility("default")))
