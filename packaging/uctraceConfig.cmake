# find_package(uctrace): a program that links uctrace::uctrace is recorded without LD_PRELOAD.
if(TARGET uctrace::uctrace)
  return()
endif()

get_filename_component(uctrace_LIBRARY "${CMAKE_CURRENT_LIST_DIR}/../../libuctrace.so" ABSOLUTE)
add_library(uctrace::uctrace SHARED IMPORTED)
# The agent must come before MPI wherever the program lists it, and options come before libraries.
# It has MPI's own symbols, so the linker could take either library for unneeded.
set_target_properties(
  uctrace::uctrace PROPERTIES IMPORTED_LOCATION "${uctrace_LIBRARY}" IMPORTED_SONAME libuctrace.so
                              INTERFACE_LINK_OPTIONS "LINKER:--no-as-needed;${uctrace_LIBRARY}")
