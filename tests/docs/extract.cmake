# Turns the code of a page of the manual into sources: cmake -DPAGE=FILE.md -DNAME=LABEL -DOUTPUT=STEM -P extract.cmake
#
# STEM.cpp runs the page's `cpp` blocks in order. A block with a `main` is a program of its own. Any other holds
# statements, which see the names of those before it and may hide them. A comment `<!-- given: STATEMENTS -->` declares
# what a block takes for granted. STEM.c is the page's `c` blocks.

cmake_minimum_required(VERSION 3.25)

file(READ ${PAGE} rest)
string(PREPEND rest "\n")
set(line 0)

# Moves the text before `mark` from `rest` to `taken`, and drops the mark.
function(take_until mark)
  string(FIND "${rest}" "${mark}" end)
  if(end EQUAL -1)
    message(FATAL_ERROR "${NAME}:${line}: this block does not end")
  endif()
  string(SUBSTRING "${rest}" 0 ${end} taken)
  string(LENGTH "${mark}" length)
  math(EXPR end "${end} + ${length}")
  string(SUBSTRING "${rest}" ${end} -1 rest)
  string(REGEX REPLACE "[^\n]" "" newlines "${taken}${mark}")
  string(LENGTH "${newlines}" count)
  math(EXPR line "${line} + ${count}")
  set(taken "${taken}" PARENT_SCOPE)
  set(rest "${rest}" PARENT_SCOPE)
  set(line ${line} PARENT_SCOPE)
endfunction()

set(includes "#include <weft/weft.h>\n#include <iostream>\n")
while(rest MATCHES "\n```cpp\n|\n```c\n|<!-- given:")
  set(opening "${CMAKE_MATCH_0}")
  take_until("${opening}")
  set(place "#line ${line} \"${NAME}\"\n")
  if(opening MATCHES "given")
    take_until("-->")
  else()
    take_until("\n```")
  endif()
  if(opening STREQUAL "\n```c\n")
    string(APPEND c_source "${place}${taken}\n")
    continue()
  endif()

  string(REGEX MATCHALL "#include [^\n]+" included "${taken}")
  foreach(directive ${included})
    string(APPEND includes "${directive}\n")
  endforeach()
  string(REGEX REPLACE "#include [^\n]+" "" taken "${taken}")
  if(taken MATCHES "int main\\(\\)")
    string(REGEX REPLACE "}$" "return 0; }" taken "${taken}")
    string(APPEND programs "namespace program_${line} {\n${place}${taken}\n}\n")
    string(APPEND calls "if (program_${line}::main() != 0) return 1;\n")
  else()
    string(APPEND statements "{\n${place}${taken}\n")
    string(APPEND closings "}")
  endif()
endwhile()

file(WRITE ${OUTPUT}.cpp "${includes}${programs}int main() {\n${calls}using namespace weft;\n${statements}${closings}\n}\n")
file(WRITE ${OUTPUT}.c "${c_source}")
