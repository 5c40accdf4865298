// Debian's LLVM calls arc4random, which is all that would tie the wheel to glibc 2.36. The linker sends those calls
// here.

#include <cstdint>
#include <random>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" [[gnu::visibility("hidden")]] uint32_t __wrap_arc4random() { return std::random_device()(); }
