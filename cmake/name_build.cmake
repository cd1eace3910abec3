# Writes the commit of the tree at SOURCE to a header, unless that has it already.
cmake_minimum_required(VERSION 3.25)
execute_process(COMMAND git --git-dir=${SOURCE}/.git rev-parse --short=12 HEAD
  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
if(failed)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT build_generated.h CONTENT "#define INLAY_BUILD \"@commit@\"\n")
