#pragma once

#include <weft/compiler/c_interface.h>
#include <weft/compiler/program.h>
#include <weft/runtime/target.h>
#include <weft/schedules/graph.h>

#include <string>

namespace weft {

/// An object file whose only global symbols are the interface's functions. They make the calls of the program's
/// `Image` as `Kernel` and `Executable` do, but in generated code, since the object must run without weft.
std::string generate_exported_object(const Graph& graph, const Program& program, const CInterface& interface,
                                     const Target& target);

}  // namespace weft
